"""Makes a request of a denial, unless the same question is already waiting or was answered with a no."""

import secrets
import time
from collections.abc import Iterable, Sequence
from dataclasses import replace

from skill_mcp_server.config.settings import Settings
from skill_mcp_server.core import limits
from skill_mcp_server.core.errors import Error, reason
from skill_mcp_server.core.text import shorten
from skill_mcp_server.permissions.caller import Caller
from skill_mcp_server.permissions.denial import Denial
from skill_mcp_server.permissions.grants import Grants
from skill_mcp_server.permissions.requests import Request
from skill_mcp_server.permissions.rights import ModelCode, Right
from skill_mcp_server.state.database.connection import DatabaseError
from skill_mcp_server.state.requests import Requests

_ID_BYTES = 8
_DESCRIPTION_CHARS = 200


class Asking:
    """Makes the requests of one run of the server, which is one session."""

    def __init__(self, settings: Settings, *, requests: Requests, grants: Grants) -> None:
        self._settings = settings
        self._requests = requests
        self._grants = grants
        self._session = new_session(settings)

    def would_ask(self, denial: Denial, caller: Caller) -> bool:
        """Says whether a person could still say yes to some of what is missing, and soon enough to wait for."""
        if caller.remote or not _can_be_put(denial, caller):
            return False
        try:
            earlier = self._earlier(self._requests.all(), denial, caller)
        except DatabaseError:
            return False
        return bool(self._not_yet_denied(denial, earlier))

    def ask(self, denial: Denial, caller: Caller, *, allowed_once: Sequence[Request]) -> Denial:
        """Returns the denial with its request. `allowed_once` holds the requests that the refused call has used up."""
        if not _can_be_put(denial, caller):
            return denial
        try:
            with self._requests.editing() as requests:
                request = self._request_for(denial, caller, list(requests.values()), allowed_once=allowed_once)
                requests[request.id] = request
        except (Error, OSError) as error:
            cause = _cause_of(error, caller)
            return replace(denial, evidence=f"{denial.evidence} The user could not be asked: {cause}")
        return replace(denial, request=request, missing=request.rights if request.is_waiting else denial.missing)

    def _request_for(
        self, denial: Denial, caller: Caller, requests: list[Request], *, allowed_once: Sequence[Request]
    ) -> Request:
        earlier = self._earlier(requests, denial, caller)
        rights = self._not_yet_denied(denial, earlier)
        if not rights:
            return next(each for each in self._denied(earlier) if _refused_by(each) & set(denial.missing))

        # The next try needs those again. Asking for the new right alone would go round in circles.
        carried_over: list[Right] = []
        values: dict[str, str] = {}
        for used in allowed_once:
            if used.grantees == denial.grantees:
                carried_over += [right for right in used.rights if right not in (*carried_over, *rights)]
                values |= used.values
        rights = carried_over + rights

        for request in earlier:
            if request.is_waiting and set(rights) <= set(request.rights):
                return replace(request, sessions=tuple({*request.sessions, self._session}))
        if sum(each.is_waiting and each.caller_id == caller.id for each in requests) >= limits.WAITING_REQUESTS:
            raise Error(f"{limits.WAITING_REQUESTS} requests are already waiting, which is the limit.")
        return Request(
            id=secrets.token_hex(_ID_BYTES),
            made_at=time.time(),
            caller_id=caller.id,
            caller_name=caller.name,
            sessions=(self._session,),
            config=self._settings.config,
            grantees=denial.grantees,
            rights=tuple(rights),
            carried_over=tuple(carried_over),
            held=self._grants.of(denial.skills[-1]).kept_from_model_code if denial.skills else (),
            reason=denial.reason,
            description=shorten(denial.skills[-1].meta.description, _DESCRIPTION_CHARS) if denial.skills else "",
            values=values,
        )

    def _earlier(self, requests: Iterable[Request], denial: Denial, caller: Caller) -> list[Request]:
        own = [each for each in requests if each.caller_id == caller.id and each.is_for(self._settings.config)]
        return [each for each in own if each.grantees == denial.grantees]

    def _denied(self, earlier: list[Request]) -> list[Request]:
        return [each for each in earlier if each.decision == "deny" and self._session in each.sessions]

    def _not_yet_denied(self, denial: Denial, earlier: list[Request]) -> list[Right]:
        denied = {right for request in self._denied(earlier) for right in _refused_by(request)}
        rights = [right for right in denial.missing if right not in denied]
        if ModelCode() in denial.missing and len(denial.missing) > 1:
            # It is of no use without the other rights, and they are of none without it.
            others = [right for right in rights if right != ModelCode()]
            return [*others, ModelCode()] if others else []
        return rights


def new_session(settings: Settings) -> str:
    """Names one run of the server, for which a no holds. All replicas count as one."""
    return "http" if settings.http else secrets.token_hex(_ID_BYTES)


def _cause_of(error: Error | OSError, caller: Caller) -> str:
    if isinstance(error, OSError):
        return f"{reason(error)}."
    if isinstance(error, DatabaseError) and caller.remote:
        return error.for_a_caller
    return str(error)


def _refused_by(denied: Request) -> set[Right]:
    return set(denied.rights) - set(denied.carried_over)


def _can_be_put(denial: Denial, caller: Caller) -> bool:
    if caller.remote and not denial.skills:  # A folder granted to the file tools would be open to every caller.
        return False
    return bool(denial.reason)
