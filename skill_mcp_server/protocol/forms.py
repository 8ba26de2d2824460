"""Puts a question to the user as a form in their host, in both generations of the protocol."""

import logging
import secrets
import textwrap
import unicodedata
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

import mcp_types as types
from mcp.shared.exceptions import MCPError
from pydantic import ValidationError

from skill_mcp_server.core import limits
from skill_mcp_server.core.skill import Json
from skill_mcp_server.permissions.requests import DECISIONS, Decision
from skill_mcp_server.protocol.requests import Context
from skill_mcp_server.results.result import Result

logger = logging.getLogger(__name__)

Outcome = Result | types.InputRequiredResult
"""Is a call's result, or what makes the client come back with an answer."""

# From this revision on, a server cannot ask in mid-call. The client repeats the call with the answer.
_FIRST_VERSION_THAT_REPEATS = "2026-07-28"
_FORM_KEY = "permission"

_CLAUDE_CODE = "claude-code"
_CODEX = "codex-mcp-client"
# These hosts hide the rest of a longer message. The figures are for a terminal of 80 columns and 24 rows.
_LINES_SHOWN = {_CLAUDE_CODE: 4, _CODEX: 12}
_COLUMNS_SHOWN = 72


@dataclass(frozen=True, kw_only=True)
class Question:
    """Is what a finished call has left for the user to decide."""

    wordings: list[list[str]]
    """The paragraphs of the message, and then of ever shorter ones. Each holds all that a person must see."""
    choices: str
    """What the choices mean."""
    unanswered: Result
    """The call's result if there is no form, or no answer."""
    on_answer: Callable[[Context, Decision], Awaitable[Outcome]]


class Forms:
    """Asks the local user. Over HTTP there are no forms, because a caller cannot grant anything."""

    def __init__(self) -> None:
        self._unanswered: dict[str, tuple[Question, str]] = {}

    async def ask(self, context: Context, question: Question) -> Outcome:
        host = _host_of(context)
        message = _message(question.wordings, host=host) if _shows_forms(context) else None
        if message is None:  # Nobody should allow what they cannot see, and the console shows it all.
            return question.unanswered

        schema = _schema(question.choices)
        if context.protocol_version >= _FIRST_VERSION_THAT_REPEATS:
            state = secrets.token_urlsafe()
            self._unanswered[state] = question, host
            if len(self._unanswered) > limits.WAITING_REQUESTS:
                del self._unanswered[next(iter(self._unanswered))]
            form = types.ElicitRequest(params=types.ElicitRequestFormParams(message=message, requested_schema=schema))
            return types.InputRequiredResult(input_requests={_FORM_KEY: form}, request_state=state)

        try:
            answer = await context.session.elicit_form(message, schema, related_request_id=context.request_id)
        except (MCPError, ValidationError) as error:
            logger.warning("The host did not show a form: %s", error)
            return question.unanswered
        return await _answered(context, question, _decision_in(answer, host=host))

    async def resume(self, context: Context, params: types.CallToolRequestParams) -> Outcome:
        """Answers a call that the client repeats. The first one did the work, so no code is run now."""
        asked = self._unanswered.pop(params.request_state or "", None)
        if asked is None:
            return Result("That answer is to a form that has expired. Nothing was run: call the tool again.", ok=False)
        question, host = asked
        answer = (params.input_responses or {}).get(_FORM_KEY)
        return await _answered(context, question, _decision_in(answer, host=host))


async def _answered(context: Context, question: Question, decision: Decision | None) -> Outcome:
    return await question.on_answer(context, decision) if decision else question.unanswered


def _schema(choices: str) -> Json:
    """The field is required and has no default, because some hosts accept a form unseen if they can."""
    field = {
        "type": "string",
        "title": "Allow this?",
        "description": choices,
        "enum": ["deny", "once", "always"],  # Codex selects the first, and a stray Enter must not allow anything.
    }
    return {"type": "object", "properties": {"decision": field}, "required": ["decision"]}


def _shows_forms(context: Context) -> bool:
    capabilities = context.session.client_capabilities
    elicitation = capabilities.elicitation if capabilities else None
    # A client from before there were two modes names neither.
    return elicitation is not None and (elicitation.form is not None or elicitation.url is None)


def _host_of(context: Context) -> str:
    params = context.session.client_params
    return params.client_info.name if params else ""


def _message(wordings: list[list[str]], *, host: str) -> str | None:
    """Returns the fullest wording that the host shows whole, if there is one."""
    for paragraphs in wordings:
        if host not in _LINES_SHOWN:
            return "\n".join(paragraphs)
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
