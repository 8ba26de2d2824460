"""Puts a request to the user as a form in their host, in both generations of the protocol."""

import logging
import secrets
import textwrap
import unicodedata
from dataclasses import dataclass, replace

import mcp_types as types
from anyio.to_thread import run_sync
from mcp.shared.exceptions import MCPError
from pydantic import ValidationError

from skill_mcp_server.core import limits
from skill_mcp_server.core.errors import Error
from skill_mcp_server.core.skill import Json
from skill_mcp_server.management.deciding import decide
from skill_mcp_server.permissions.requests import DECISIONS, Decision, Request, in_words, quoted
from skill_mcp_server.protocol.advice import LinkTo, outcome_of
from skill_mcp_server.protocol.requests import Context
from skill_mcp_server.results.result import Result
from skill_mcp_server.state.requests import Requests

logger = logging.getLogger(__name__)

# From this revision on, a server cannot ask in mid-call. The client repeats the call with the answer.
_FIRST_VERSION_THAT_REPEATS = "2026-07-28"
_FORM_KEY = "permission"
# The field is required and has no default, because some hosts accept a form unseen if they can.
_SCHEMA: Json = {
    "type": "object",
    "properties": {
        "decision": {
            "type": "string",
            "title": "Allow this?",
            "description": "once: for its next call. always: from now on.",
            "enum": ["deny", "once", "always"],  # Codex selects the first, and a stray Enter must not allow anything.
        }
    },
    "required": ["decision"],
}

_CLAUDE_CODE = "claude-code"
_CODEX = "codex-mcp-client"
# These hosts hide the rest of a longer message. The figures are for a terminal of 80 columns and 24 rows.
_LINES_SHOWN = {_CLAUDE_CODE: 4, _CODEX: 12}
_COLUMNS_SHOWN = 72


@dataclass(frozen=True, kw_only=True)
class Question:
    """Is a finished call that has left a request waiting."""

    request: Request
    result: Result
    advice: str
    """The part of the result's text that holds the link. An answer takes its place."""


class Forms:
    """Asks the local user. Over HTTP there are no forms, because a caller cannot grant anything."""

    def __init__(self, requests: Requests, *, link_to: LinkTo) -> None:
        self._requests = requests
        self._link_to = link_to
        self._unanswered: dict[str, tuple[Question, str]] = {}

    async def ask(self, context: Context, question: Question) -> Result | types.InputRequiredResult:
        """Returns the call's result with the user's answer, or what makes the client come back with one."""
        if not _shows_forms(context) or question.request.variables_to_type:  # A form must never ask for a secret.
            return question.result
        host = _host_of(context)
        message = _message(question.request, host=host)
        if message is None:  # Nobody should allow what they cannot see, and the console shows it all.
            return question.result

        if context.protocol_version >= _FIRST_VERSION_THAT_REPEATS:
            state = secrets.token_urlsafe()
            self._unanswered[state] = question, host
            if len(self._unanswered) > limits.WAITING_REQUESTS:
                del self._unanswered[next(iter(self._unanswered))]
            form = types.ElicitRequest(params=types.ElicitRequestFormParams(message=message, requested_schema=_SCHEMA))
            return types.InputRequiredResult(input_requests={_FORM_KEY: form}, request_state=state)

        try:
            answer = await context.session.elicit_form(message, _SCHEMA, related_request_id=context.request_id)
        except (MCPError, ValidationError) as error:
            logger.warning("The host did not show a form: %s", error)
            return question.result
        return await self._answered(question, answer, host=host)

    async def resume(self, params: types.CallToolRequestParams) -> Result:
        """Answers a call that the client repeats. The first one did the work, so nothing is run now."""
        asked = self._unanswered.pop(params.request_state or "", None)
        if asked is None:
            return Result("That answer is to a form that has expired. Nothing was run: call the tool again.", ok=False)
        question, host = asked
        return await self._answered(question, (params.input_responses or {}).get(_FORM_KEY), host=host)

    async def _answered(self, question: Question, answer: object, *, host: str) -> Result:
        decision = _decision_in(answer, host=host)
        if decision is None:
            return question.result
        try:
            request = await run_sync(decide, self._requests, question.request.id, decision)
            outcome = outcome_of(request, link_to=self._link_to)
        except (Error, OSError) as error:
            outcome = f"The user answered {decision}, but that could not be recorded: {error}"
        text = question.result.text.replace(question.advice, "").rstrip()
        return replace(question.result, text=f"{text}\n{outcome}")


def _shows_forms(context: Context) -> bool:
    capabilities = context.session.client_capabilities
    elicitation = capabilities.elicitation if capabilities else None
    # A client from before there were two modes names neither.
    return elicitation is not None and (elicitation.form is not None or elicitation.url is None)


def _host_of(context: Context) -> str:
    params = context.session.client_params
    return params.client_info.name if params else ""


def _message(request: Request, *, host: str) -> str | None:
    """Returns the fullest wording that the host shows whole, or None if it would hide a right or a warning."""
    opening = f"{request.asker} wants to:"
    rights = [f"{in_words(right)}. {request.warning_on(right)}".rstrip() for right in request.rights]
    why = f"Why: {request.reason}"
    listed = [opening, *(f"- {right}" for right in rights), why]
    full = listed.copy()
    if request.description:
        full.append(f"In its own words, the skill is for: {quoted(request.description)}")
    if host not in _LINES_SHOWN:
        return "\n".join(full)

    run_together = f"{opening} {' Also: '.join(rights)}"
    for paragraphs in (full, listed, [f"{run_together} {why}"], [run_together]):
        lines = [line for paragraph in paragraphs for line in _wrapped(paragraph)]
        if len(lines) <= _LINES_SHOWN[host]:
            return "\n".join(lines)
    return None


def _wrapped(paragraph: str) -> list[str]:
    # A wide character, as in Chinese, takes two columns, and all of them may fall on one line.
    wide = sum(unicodedata.east_asian_width(character) in ("W", "F") for character in paragraph)
    width = max(_COLUMNS_SHOWN - wide, _COLUMNS_SHOWN // 2)
    return textwrap.wrap(paragraph, width, break_on_hyphens=False)


def _decision_in(answer: object, *, host: str) -> Decision | None:
    """Returns None if the form was dismissed, which a host that has no screen does by itself."""
    if not isinstance(answer, types.ElicitResult) or answer.action == "cancel":
        return None
    if answer.action == "decline":
        # With approvals off, Codex declines without showing the form, and that looks the same as a person's no.
        return None if host == _CODEX else "deny"
    chosen = (answer.content or {}).get("decision")
    return next((decision for decision in DECISIONS if decision == chosen), None)
