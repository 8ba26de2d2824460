"""Tells a model what has become of its proposal: where the user is asked, or what they said."""

import logging

from skill_mcp_server.config.commands import own_command, shell_line
from skill_mcp_server.config.settings import Settings
from skill_mcp_server.core.text import count, shorten
from skill_mcp_server.management.library.wording import lines_for
from skill_mcp_server.permissions.requests import quoted
from skill_mcp_server.results.result import Result
from skill_mcp_server.state.proposals import Change, Proposal

logger = logging.getLogger(__name__)

PROPOSAL_PREFIX = "proposal:"
"""Before a proposal's id, it makes the source with which `add` answers that proposal."""

_MOST_IN_DETAIL = 5
_MOST_OF_A_KIND = 8
_DESCRIPTION_CHARS = 100


def result_for(proposal: Proposal, *, settings: Settings, link: str | None) -> Result:
    if proposal.stage == "failed":
        return Result(f"Nothing was added. {proposal.outcome}", ok=False)
    if proposal.stage == "denied":
        text = "The user has denied that, and is not asked again. Go on without it."
        if proposal.kind == "add" and link and not settings.http:
            text += f" If they change their mind, they can paste the address and choose skills at {link}"
        return Result(text, ok=False)
    if proposal.stage == "done":
        remarks = [remark for change in proposal.changes for remark in change.remarks]
        lines = [proposal.outcome, *remarks, *proposal.remarks]
        if proposal.changes:
            lines[0] = f"The user has allowed it. {proposal.outcome} That is served now: start with load_skill."
        return Result("\n".join(lines))
    return Result("\n".join([*_what_waits(proposal), *_how_to_allow(proposal, settings, link)]), ok=False)


def _what_waits(proposal: Proposal) -> list[str]:
    if not proposal.changes:
        return [f"Nothing has been fetched from {quoted(str(proposal.address))} yet."]
    lines = ["Nothing has changed yet. This waits for approval:"]
    if len(proposal.changes) <= _MOST_IN_DETAIL:
        lines += [line for change in proposal.changes for line in lines_for(change, most=_MOST_OF_A_KIND)]
    else:
        lines += map(_in_brief, proposal.changes)
        lines.append(f"For fewer than all {count(len(proposal.changes), 'skill')}, call again with `skills`.")
    return [*lines, *proposal.remarks]


def _in_brief(change: Change) -> str:
    plugin = f" (plugin {quoted(change.entry.plugin)})" if change.entry and change.entry.plugin else ""
    return f"- {change.name}{plugin}: {quoted(shorten(change.description, _DESCRIPTION_CHARS))}"


def _how_to_allow(proposal: Proposal, settings: Settings, link: str | None) -> list[str]:
    words = [*own_command(), "add", PROPOSAL_PREFIX + proposal.id]
    if settings.state_dir != Settings().state_dir:
        words += ["--state-dir", str(settings.state_dir)]
    command = shell_line(words)
    if settings.http:
        logger.info("A proposal waits in the console, or for: %s", command)
        return ["It waits for the server's operator, or an admin. Tell the user, and call again to learn the outcome."]
    if link is None:
        return [f"The user can allow that with: {command}"]
    return [
        "Only the user can allow that. Show them this link. When they have answered, call again to learn the outcome.",
        f"approve: {link}",
        f"In a terminal, they could instead run: {command}",
    ]
