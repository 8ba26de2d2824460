"""Carries out what a person has said to a request."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from skill_mcp_server.config import config_file
from skill_mcp_server.core.errors import Error
from skill_mcp_server.permissions.grant_file import editing
from skill_mcp_server.permissions.requests import Decision, Request
from skill_mcp_server.permissions.rights import ModelCode, Right, Variable, rights_in
from skill_mcp_server.permissions.skill_tables import Grantee, table_of
from skill_mcp_server.state.requests import Requests


def decide(store: Requests, request_id: str, decision: Decision, *, typed: Mapping[str, str] | None = None) -> Request:
    """Records the decision, and returns the request as it is then. Only a face that knows it has a person calls this.

    `typed` holds the values of variables. One that was left empty counts as denied.
    """
    with store.editing() as requests:
        request = requests.get(request_id)
        if request is None:
            raise Error("This request has expired. If the skill still needs something, it will ask again.")
        if request.decision == "always" or request.is_used:
            raise Error("This request has already been allowed.")

        if decision == "deny":
            requests[request_id] = replace(request, decision=decision, values={})
            return requests[request_id]

        allowed = replace(_with_values(request, typed or {}), decision=decision)
        if left_out := tuple(right for right in request.rights if right not in allowed.rights):
            denied = replace(request, id=f"{request_id}-rest", rights=left_out, decision="deny", values={})
            requests[denied.id] = denied
        if decision == "always":
            _save(allowed)
            allowed = replace(allowed, values={})
            _close_those_now_granted(requests, allowed.config)
        requests[request_id] = allowed
    return allowed


def take_back(store: Requests, request_id: str) -> None:
    """Forgets what was allowed for the next call, so that the skill has to ask again."""
    with store.editing() as requests:
        if request_id in requests and requests[request_id].is_for_next_call:
            del requests[request_id]


def close_those_now_granted(store: Requests, config: Path) -> None:
    """Marks as allowed the waiting requests for which the config file now holds every right."""
    if any(request.is_waiting for request in store.all()):
        with store.editing() as requests:
            _close_those_now_granted(requests, config)


def _close_those_now_granted(requests: dict[str, Request], config: Path) -> None:
    tables = config_file.read(config).skills

    def holds(grantee: Grantee, rights: tuple[Right, ...]) -> bool:
        name = table_of(grantee, tables)
        return name is not None and set(rights) <= set(rights_in(tables[name]))

    for request in list(requests.values()):
        is_ours = request.is_waiting and request.config == config
        if is_ours and all(holds(grantee, request.rights) for grantee in request.grantees):
            requests[request.id] = replace(request, decision="always", values={})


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
        needs_the_values = grantee == request.grantees[-1]
        with editing(request.config, grantee) as edit:
            edit.add(request.rights, secrets=request.values if needs_the_values else {})
