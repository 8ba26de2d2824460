"""Takes a proposal to its next stage. Only a face that knows it has a person calls `decide`."""

from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

from skill_mcp_server.core.errors import Error, message_of
from skill_mcp_server.core.progress import Progress
from skill_mcp_server.core.text import encodable
from skill_mcp_server.library.in_place import InPlaceEdits
from skill_mcp_server.library.store import Library, Step, check_staged
from skill_mcp_server.management.library.adding import staged_additions
from skill_mcp_server.management.library.context import LibraryContext
from skill_mcp_server.management.library.reviewed_sources import Review
from skill_mcp_server.management.library.reviewing import version_of
from skill_mcp_server.management.library.updating import staged_updates
from skill_mcp_server.management.library.wording import first_few, what_was_done
from skill_mcp_server.state.proposals import Change, Proposal

_MOST_NAMES_SHOWN = 10


def decide(
    context: LibraryContext, proposal_id: str, *, agreed: bool, names: Collection[str] | None = None
) -> Proposal:
    """Records the answer, and carries out a yes. With `names`, the other changes are declined."""
    with context.proposals.locked():
        proposal = context.proposals.find(proposal_id)
        if proposal is None:
            raise Error("This proposal has expired, or a newer one has replaced it.")
        if not proposal.is_waiting:
            raise Error("This proposal has already been answered.")
        if agreed and proposal.stage != "ready":
            raise Error("Nothing has been fetched yet.")
        if agreed and names is not None and not any(change.name in names for change in proposal.changes):
            offered = first_few([change.name for change in proposal.changes], most=_MOST_NAMES_SHOWN)
            raise Error(f"None of its skills is chosen. Choose at least one, or deny it. It has: {offered}.")
        return context.proposals.put(carry_out(context, proposal, names=names if agreed else ()))


def agree_to_fetch(context: LibraryContext, proposal_id: str) -> Proposal:
    """Records a yes to the address alone. It never takes skills, even if they have been fetched since it was shown."""
    with context.proposals.locked():
        proposal = context.proposals.find(proposal_id)
        if proposal is None:
            raise Error("This proposal has expired.")
        return context.proposals.put(replace(proposal, stage="agreed")) if proposal.stage == "new" else proposal


def fetch(context: LibraryContext, proposal: Proposal, progress: Progress) -> Proposal:
    """Stages the changes of a saved proposal that has been agreed to, unless another process has just done so."""
    proposals = context.proposals
    context.fetching[proposal.id] = progress
    try:
        with proposals.locked(f"fetch-{proposal.id[:2]}"):
            proposal = proposals.find(proposal.id) or proposal
            if proposal.stage != "agreed":
                return proposal
            staged = _staged(context, proposal, progress)
            with proposals.locked():
                now = proposals.find(proposal.id) or proposal
                return proposals.put(staged if now.stage == "agreed" else now)
    finally:
        context.fetching.pop(proposal.id, None)


def _staged(context: LibraryContext, proposal: Proposal, progress: Progress) -> Proposal:
    stage = staged_additions if proposal.kind == "add" else staged_updates
    try:
        staged = stage(context, proposal, progress)
    except (Error, OSError) as error:
        return replace(proposal, stage="failed", outcome=encodable(message_of(error)))
    if staged.changes:
        return replace(staged, stage="ready")
    return replace(staged, stage="done", outcome="There is nothing new.")


def carry_out(context: LibraryContext, proposal: Proposal, *, names: Collection[str] | None = None) -> Proposal:
    """Makes the changes of those names, or all, and serves the result. Returns the proposal as it is then."""
    library, staged = Library(Path(proposal.library)), context.proposals.files_of(proposal)
    taken = [change for change in proposal.changes if names is None or change.name in names]
    for change in taken:
        if change.action == "save" and change.name in context.catalog.snapshot.skills:
            raise Error(f"Another skill is called {change.name}, so this one cannot be saved under that name.")
        if change.in_place:
            _change_in_place(context.catalog.edits, change, staged)
    if steps := [_step_for(change, staged) for change in taken if not change.in_place]:
        library.apply(steps)
    if proposal.kind == "review":
        Review(library).decline({each.name: version_of(each) for each in proposal.changes if each not in taken})
    _record(context, proposal, taken)
    if not taken:
        return replace(proposal, stage="denied", outcome="It was declined, and nothing has changed.")
    context.catalog.refresh([library.folder, *(Path(change.in_place) for change in taken if change.in_place)])
    return replace(proposal, stage="done", changes=tuple(taken), outcome=what_was_done(taken))


def _record(context: LibraryContext, proposal: Proposal, taken: list[Change]) -> None:
    """Each change that was taken gets a line in the audit log, and a no gets one in all."""
    asker = f"asked for {proposal.caller_name}" if proposal.caller_name else ""
    for change in taken:
        version, source = (change.entry.version, change.entry.source) if change.entry else ("", "")
        detail = "; ".join(filter(None, [source.partition("?")[0], asker]))
        context.audit.record(
            context.person, "library", skill=change.name, version=version, outcome=change.action, detail=detail
        )
    if not taken:
        name = proposal.changes[0].name if len(proposal.changes) == 1 else ""
        context.audit.record(context.person, "library", skill=name, outcome="deny", detail=asker)
    context.audit.flush()


def _step_for(change: Change, staged: Path) -> Step:
    return Step(change.name, change.action, change.before, entry=change.entry, staged=staged / change.name)


def _change_in_place(edits: InPlaceEdits, change: Change, staged: Path) -> None:
    assert change.entry
    files = check_staged(staged / change.name, change.entry)
    before = {name: digest for name, digest in change.replaced.items() if digest}
    edits.apply(change.name, Path(change.in_place), {name: files[name] for name in change.replaced}, before=before)
