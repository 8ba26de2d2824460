"""Carries out what a person has said to a request."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from skill_mcp_server.config import config_file
from skill_mcp_server.core.errors import Error, SettingsError
from skill_mcp_server.permissions.caller import LOCAL_USER, Caller
from skill_mcp_server.permissions.grant_file import editing
from skill_mcp_server.permissions.origins import without_ref
from skill_mcp_server.permissions.requests import Decision, Request
from skill_mcp_server.permissions.rights import ModelCode, PersonalVariable, Variable, rights_in
from skill_mcp_server.permissions.skill_tables import Grantee, table_of
from skill_mcp_server.state.audit import refused_in_brief, rights_in_brief
from skill_mcp_server.state.database.connection import DatabaseError
from skill_mcp_server.state.records import Records


def decide(
    records: Records,
    request_id: str,
    decision: Decision,
    *,
    by: Caller = LOCAL_USER,
    typed: Mapping[str, str] | None = None,
    keys_are_personal: bool = False,
) -> Request:
    """Records the decision, and returns the request as it is then. Only a face that knows it has a person calls this.

    `typed` holds the values of variables. One that was left empty counts as denied, unless `keys_are_personal`.
    """
    with records.requests.editing() as requests:
        request = requests.get(request_id)
        if request is None:
            raise Error("This request has expired. If the skill still needs something, it will ask again.")
        if request.decision == "always" or request.is_used:
            raise Error("This request has already been allowed.")
        if keys_are_personal:
            request = _with_personal_keys(request)
        if decision == "deny":
            decided = replace(request, decision=decision, values={})
        else:
            decided = _allowed(records, requests, replace(request, decision=decision), typed or {})
        requests[request_id] = decided
    in_brief = refused_in_brief if decision == "deny" else rights_in_brief
    detail = f"{in_brief(decided.rights)}; asked for {decided.caller_name}"
    records.audit.record_now(by, "grant", skill=decided.grantees[-1].id, outcome=decision, detail=detail)
    return decided


def take_back(records: Records, request_id: str, *, by: Caller) -> None:
    """Forgets what was allowed for the next call, so that the skill has to ask again."""
    with records.requests.editing() as requests:
        if request_id not in requests or not requests[request_id].is_for_next_call:
            return
        request = requests.pop(request_id)
    detail = rights_in_brief(request.rights)
    records.audit.record_now(by, "grant", skill=request.grantees[-1].id, outcome="revoked", detail=detail)


def close_those_now_granted(records: Records, config: Path) -> None:
    """Marks as allowed the waiting requests whose every right has been granted."""
    with suppress(DatabaseError):  # They then wait until they expire.
        if any(request.is_waiting for request in records.requests.all()):
            with records.requests.editing() as requests:
                _close_those_now_granted(records, requests, config)


def _close_those_now_granted(records: Records, requests: dict[str, Request], config: Path) -> None:
    tables = {}
    with suppress(SettingsError):
        tables = config_file.read(config).skills
    stored = records.team_grants.rights()

    def holds(grantee: Grantee, request: Request) -> bool:
        name = table_of(grantee, tables)
        held = rights_in(tables[name]) if name else []
        if request.is_remote and (of_team := stored.get((grantee.id, without_ref(grantee.origin)))):
            held += of_team.rights
        held += [Variable(right.value) for right in held if isinstance(right, PersonalVariable)]
        return set(request.rights) <= set(held)

    for request in list(requests.values()):
        if request.is_waiting and request.is_for(config) and all(holds(each, request) for each in request.grantees):
            requests[request.id] = replace(request, decision="always", values={})


def _allowed(records: Records, requests: dict[str, Request], request: Request, typed: Mapping[str, str]) -> Request:
    """Returns what is allowed of the request. The variables that were left empty become a denied one of their own."""
    allowed = _with_values(request, typed)
    if left_out := tuple(right for right in request.rights if right not in allowed.rights):
        denied = replace(request, id=f"{request.id}-rest", rights=left_out, decision="deny", values={})
        requests[denied.id] = denied
    if allowed.decision == "once":
        return allowed
    _save(records, allowed)
    _close_those_now_granted(records, requests, allowed.config)
    return replace(allowed, values={})


def _with_personal_keys(request: Request) -> Request:
    to_type = [Variable(name) for name in request.variables_to_type]
    rights = [PersonalVariable(right.value) if right in to_type else right for right in request.rights]
    return replace(request, rights=tuple(rights))


def _with_values(request: Request, typed: Mapping[str, str]) -> Request:
    """Returns the request with the typed values, and without the variables that were left empty."""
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


def _save(records: Records, request: Request) -> None:
    for grantee in request.grantees:
        values = request.values if grantee == request.grantees[-1] else {}
        if request.is_remote:
            records.team_grants.add(grantee, request.rights, values=values)
        else:
            with editing(request.config, grantee) as edit:
                edit.add(request.rights, secrets=values)
