"""Looks for updates of the library and of the sources under review together, for a person who answers at once."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace

from skill_mcp_server.core.errors import Error, SettingsError
from skill_mcp_server.core.names import suggestion
from skill_mcp_server.core.progress import Progress
from skill_mcp_server.core.text import quote
from skill_mcp_server.management.library.context import LibraryContext
from skill_mcp_server.management.library.reviewing import reviews, staged_review
from skill_mcp_server.management.library.undoing import name_in_store
from skill_mcp_server.management.library.updating import new_check, staged_updates
from skill_mcp_server.state.proposals import Proposal


@contextmanager
def all_updates(context: LibraryContext, given: Sequence[str], progress: Progress) -> Iterator[list[Proposal]]:
    """Yields the proposals for those skills, or for all. None is saved, and their files last as long as the block."""
    names = [name_in_store(context, name) for name in given]
    with ExitStack() as cleanup:
        proposals = list(_proposals(context, names, progress, cleanup))
        _check_names(context, names, proposals)
        yield proposals


def _proposals(context: LibraryContext, names: list[str], progress: Progress, cleanup: ExitStack) -> Iterator[Proposal]:
    """Yields one for the library, and one for each source under review."""
    check = new_check(context)
    cleanup.callback(context.proposals.drop, check)
    yield staged_updates(context, check, progress, names=names)

    if names and context.library.entries().keys() >= set(names):
        return
    for review, remote in reviews(context):
        progress.announce(f"Fetching {remote.location}")
        try:
            remote.update()
        except SettingsError as error:
            yield replace(check, remarks=(str(error),))
            continue
        proposal = staged_review(context, review, remote, with_declined=True)
        cleanup.callback(context.proposals.drop, proposal)
        yield replace(proposal, changes=tuple(each for each in proposal.changes if not names or each.name in names))


def _check_names(context: LibraryContext, names: list[str], proposals: list[Proposal]) -> None:
    libraries = [context.library, *(review.library for review, _remote in reviews(context))]
    known = {name for library in libraries for name, entry in library.entries().items() if entry.source}
    known.update(change.name for proposal in proposals for change in proposal.changes)
    for name in names:
        if name not in known:
            raise Error(f"No skill {quote(name)} was added from a source, or is under review.{suggestion(name, known)}")
