"""Words requests and proposals for a form, and carries out the answers."""

from collections.abc import Awaitable, Callable
from dataclasses import replace

from anyio.to_thread import run_sync

from skill_mcp_server.app import App
from skill_mcp_server.core.errors import Error
from skill_mcp_server.management.deciding import decide
from skill_mcp_server.management.library.advice import result_for
from skill_mcp_server.management.library.wording import lines_for, question, warning_on
from skill_mcp_server.permissions.requests import Decision, Request, in_words, quoted
from skill_mcp_server.protocol.advice import LinkTo, outcome_of
from skill_mcp_server.protocol.forms import Outcome, Question
from skill_mcp_server.protocol.requests import Context
from skill_mcp_server.results.result import Result
from skill_mcp_server.state.proposals import Proposal

_MOST_CHARS = 16_000
_MOST_TEXTS = 3


def about_request(app: App, request: Request, result: Result, *, advice: str, link_to: LinkTo) -> Question:
    """`advice` is the part of the result's text that holds the link. The answer takes its place."""

    async def on_answer(context: Context, decision: Decision) -> Outcome:
        try:
            outcome = outcome_of(await run_sync(decide, app.records, request.id, decision), link_to=link_to)
        except (Error, OSError) as error:
            outcome = _not_recorded(decision, error)
        return replace(result, text=f"{result.text.replace(advice, '').rstrip()}\n{outcome}")

    return Question(
        wordings=[] if request.variables_to_type else _wordings_of_request(request),  # A form never asks for a secret.
        choices="once: for its next call. always: from now on.",
        unanswered=result,
        on_answer=on_answer,
    )


def about_proposal(
    app: App,
    proposal: Proposal,
    result: Result,
    *,
    link_to: LinkTo,
    call_again: Callable[[Context], Awaitable[Outcome]],
) -> Question:
    """After a yes to an address, `call_again` has the tool fetch it. This reads files, so call it in a thread."""
    # Importing these takes 30 ms, and most sessions propose nothing.
    from skill_mcp_server.management.library import deciding  # noqa: PLC0415
    from skill_mcp_server.management.library.staging import text_to_review  # noqa: PLC0415

    async def on_answer(context: Context, decision: Decision) -> Outcome:
        agreed = decision != "deny"
        try:
            if agreed and not proposal.changes:
                await run_sync(deciding.agree_to_fetch, app.library, proposal.id)
                return await call_again(context)
            decided = await run_sync(lambda: deciding.decide(app.library, proposal.id, agreed=agreed))
        except (Error, OSError) as error:
            return Result(_not_recorded(decision, error), ok=False)
        return result_for(decided, settings=app.settings, link=link_to("library"))

    staged = app.library.proposals.files_of(proposal)
    facts = [f"{question(proposal)}. {'' if proposal.changes else warning_on(proposal)}".rstrip()]
    texts = []
    for change in proposal.changes:
        facts += lines_for(change)
        if change.action != "add" or len(proposal.changes) <= _MOST_TEXTS:
            texts += [f"| {app.grants.mask(line)}" for line in text_to_review(staged, change)]
    wordings = [facts + texts]
    # A diff has to be seen. The text of a skill that is added can be read in the console instead.
    if all(change.action == "add" for change in proposal.changes) and (link := link_to(f"proposals/{proposal.id}")):
        in_brief = [*facts, f"Read all of it at {link}"] if proposal.changes else facts
        wordings = [*wordings, in_brief] if texts else [in_brief]
    return Question(
        wordings=[each for each in wordings if sum(map(len, each)) <= _MOST_CHARS],
        choices="once and always both mean yes. Any other change is asked about again.",
        unanswered=result,
        on_answer=on_answer,
    )


def _wordings_of_request(request: Request) -> list[list[str]]:
    opening = f"{request.asker} wants to:"
    rights = [f"{in_words(right)}. {request.warning_on(right)}".rstrip() for right in request.rights]
    why = f"Why: {request.reason}"
    listed = [opening, *(f"- {right}" for right in rights), why]
    full = listed.copy()
    if request.description:
        full.append(f"In its own words, the skill is for: {quoted(request.description)}")
    run_together = f"{opening} {' Also: '.join(rights)}"
    return [full, listed, [f"{run_together} {why}"], [run_together]]


def _not_recorded(decision: Decision, error: Exception) -> str:
    return f"The user answered {decision}, but that could not be recorded: {error}"
