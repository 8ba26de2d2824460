"""Carries out what a person has said to a request."""

from collections.abc import Mapping
from dataclasses import replace

from skill_mcp_server.core.errors import Error
from skill_mcp_server.permissions.grant_file import editing
from skill_mcp_server.permissions.requests import Decision, Request
from skill_mcp_server.permissions.rights import ModelCode, Variable
from skill_mcp_server.state.requests import Requests


def decide(store: Requests, request_id: str, decision: Decision, *, typed: Mapping[str, str] | None = None) -> Request:
    """Records the decision, and returns the request as it is then. Only a face that knows it has a person calls this.

    `typed` holds the values of variables. One that was left empty is not granted.
    """
    with store.editing() as requests:
        request = requests.get(request_id)
        if request is None:
            raise Error("This request has expired. If the skill still needs something, it will ask again.")
        if request.decision == "always" or request.is_used:
            raise Error("This request has already been allowed.")

        if decision == "deny":
            request = replace(request, decision=decision, values={})
        else:
            request = replace(_with_values(request, typed or {}), decision=decision)
        if decision == "always":
            _save(request)
            request = replace(request, values={})
            for other in list(requests.values()):
                if other.is_waiting and _is_part_of(other, request):
                    requests[other.id] = replace(other, decision=decision, values={})
        requests[request_id] = request
    return request


def _with_values(request: Request, typed: Mapping[str, str]) -> Request:
    values = dict(request.values)
    left_out = []
    for name in request.variables_to_type:
        value = typed.get(name, "").strip()
        if "\0" in value:
            raise Error(f"The value of {name} holds a NUL character, which no program can receive.")
        if value:
            values[name] = value
        else:
            left_out.append(Variable(name))
    rights = tuple(right for right in request.rights if right not in left_out)
    if left_out and set(rights) <= {ModelCode()}:
        raise Error(f"Type a value for {' or '.join(request.variables_to_type)}, or deny the request.")
    return replace(request, rights=rights, values=values)


def _save(request: Request) -> None:
    for grantee in request.grantees:
        with editing(request.config, grantee) as edit:
            edit.add(request.rights, secrets=request.values)


def _is_part_of(part: Request, whole: Request) -> bool:
    is_for_the_same = (part.config, part.grantees) == (whole.config, whole.grantees)
    return is_for_the_same and set(part.rights) <= set(whole.rights)
