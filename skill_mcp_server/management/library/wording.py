"""Puts a proposal into words, for a terminal, a form, the console and a model. Others' text always stands in quotes."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from skill_mcp_server.core.destinations import HostRule
from skill_mcp_server.core.text import count
from skill_mcp_server.permissions.requests import quoted
from skill_mcp_server.permissions.rights import Host
from skill_mcp_server.state.proposals import Change, Facts, Proposal

_DONE = {"add": "Added", "save": "Saved", "correct": "Corrected", "update": "Updated", "remove": "Removed"}


class Row(NamedTuple):
    """Is one kind of fact, with what was found."""

    label: str
    values: tuple[str, ...]


def rows_of(facts: Facts) -> list[Row]:
    """Returns the kinds of which something was found."""
    rows = [
        Row("Hidden", facts.hidden),
        Row("Hosts", facts.hosts),
        Row("Variables", facts.variables),
        Row("Programs", facts.programs),
        Row("Scripts", facts.scripts),
        Row("Its plugin has, but never starts", facts.never_started),
    ]
    return [row for row in rows if row.values]


def question(proposal: Proposal) -> str:
    """Returns what a person is asked, as a sentence without its full stop."""
    who = "The AI model wants to" if proposal.caller_id else "You asked to"
    if proposal.kind == "add" and not proposal.changes:
        return f"{who} look for skills at {quoted(str(proposal.address))}"
    if proposal.kind == "add" and not proposal.caller_id:
        return f"{quoted(str(proposal.address))} offers {_subject(proposal.changes)}"
    if proposal.kind == "add":
        return f"{who} add {_subject(proposal.changes)} from {quoted(str(proposal.address))}"
    if proposal.kind == "save":
        return f"{who} {proposal.changes[0].action} {_subject(proposal.changes)}"
    if proposal.kind == "review":
        return f"New commits in {quoted(str(proposal.address))} change {_subject(proposal.changes)}"
    return f"There is an update for {_subject(proposal.changes)}" if proposal.changes else "You asked for updates"


def warning_on(proposal: Proposal) -> str:
    """Returns what a person should know before an address is fetched, if there is anything."""
    address = proposal.address
    if address is None:
        return ""
    if address.is_on_this_disk:
        return "That is on this computer."
    try:
        return Host(str(HostRule.parse(str(address).partition(" ")[0]))).warning
    except ValueError:
        return ""


def lines_for(change: Change, *, most: int | None = None) -> list[str]:
    """Returns the facts of a change. Of each kind at most `most` are named, but all that is new or hidden is."""
    kind = "prompt" if change.entry and change.entry.is_prompt else "skill"
    heading = f"{change.action.capitalize()} the {kind} {change.name}"
    if change.entry and change.entry.version and not change.in_place:
        heading += f" (at {change.entry.version})"

    details = []
    if change.new is not None:
        details += _what_is_new(change.new)
    elif change.entry:
        details += _all_facts(change, most=most)
    if change.entry and change.entry.listed_in:
        details.append(f"The marketplace takes it from {quoted(change.entry.source)}.")
    if change.in_place:
        details.append(f"It is changed in its own folder, {quoted(Path(change.in_place).name)}.")
    details += change.remarks
    return [heading, *(f"  {detail}" for detail in details)]


def what_was_done(changes: Sequence[Change]) -> str:
    sentences = []
    for action, done in _DONE.items():
        if names := [change.name for change in changes if change.action == action]:
            sentences.append(f"{done} {', '.join(names)}.")
    return " ".join(sentences)


def first_few(names: Sequence[str], *, most: int | None) -> str:
    """Returns a list such as "a, b and 3 more"."""
    if most is None or len(names) <= most:
        return ", ".join(names)
    return f"{', '.join(names[:most])} and {len(names) - most} more"


def _line(row: Row, *, most: int | None = None) -> str:
    return f"{row.label}: {first_few([quoted(value) for value in row.values], most=most)}"


def _what_is_new(new: Facts) -> list[str]:
    lines = [_line(Row(f"New {row.label.lower()}", row.values)) for row in rows_of(new)]
    return lines or ["It names no new host, variable or program."]


def _all_facts(change: Change, *, most: int | None) -> list[str]:
    lines = [f"In its own words: {quoted(change.description)}"]
    rows = rows_of(change.facts)
    for row in rows:
        lines.append(_line(row) if row.label == "Hidden" else _line(row, most=most))
    if not rows:
        lines.append("It has no scripts, and names no host, variable or program.")
    licence = quoted(change.facts.licence) if change.facts.licence else "none found"
    return [*lines, f"Licence: {licence}"]


def _subject(changes: Sequence[Change]) -> str:
    return f"the skill {quoted(changes[0].name)}" if len(changes) == 1 else count(len(changes), "skill")
