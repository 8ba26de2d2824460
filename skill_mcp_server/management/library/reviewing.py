"""Carries out `--review`: the new commits of a git source become a proposal."""

import logging
from dataclasses import replace

from skill_mcp_server.core.errors import Error
from skill_mcp_server.core.files import stamp
from skill_mcp_server.core.paths import inside
from skill_mcp_server.library.contents import Files, content_hash
from skill_mcp_server.library.store import REVIEWED, Library
from skill_mcp_server.management.library.context import LibraryContext
from skill_mcp_server.management.library.reviewed_sources import Review, offers_of
from skill_mcp_server.management.library.staging import Staging
from skill_mcp_server.management.library.wording import question
from skill_mcp_server.sources.git import GitRemote
from skill_mcp_server.sources.spellings import address_of_source
from skill_mcp_server.state.proposals import Change, Proposal

logger = logging.getLogger(__name__)

_REMOVED = "removed"


def version_in(library: Library, name: str) -> str:
    """Returns what tells the approved version of a skill from every other, for declining it."""
    entry = library.entries().get(name)
    return content_hash(entry.authors_files) if entry else _REMOVED


def version_of(change: Change) -> str:
    """Returns the same as `version_in` would after the change."""
    return content_hash(change.entry.authors_files) if change.entry else _REMOVED


def reviews(context: LibraryContext) -> list[tuple[Review, GitRemote]]:
    """Returns the reviewed sources among those that are served. A command that names no source gets all."""
    settings = context.settings
    remotes = {remote.location: remote for remote in context.catalog.remotes}
    found = []
    for folder in sorted((settings.state_dir / REVIEWED).glob("*")):
        review = Review(Library(folder))
        if review.location in remotes:
            found.append((review, remotes[review.location]))
        elif review.location and not settings.skills:
            found.append((review, GitRemote.parse(review.location, cache=settings.cache_dir / "git")))
    return found


def staged_review(context: LibraryContext, review: Review, remote: GitRemote, *, with_declined: bool) -> Proposal:
    """Returns the changes from the approved skills to those of the source's checkout. It is not saved yet."""
    library = review.library
    address = address_of_source(remote.location)
    proposal = Proposal(kind="review", stage="ready", library=str(library.folder), address=address)
    context.proposals.make_folder(proposal)
    staging = Staging(context.proposals.files_of(proposal))
    entries = library.entries()
    # A corrected copy is what runs, and `update` follows the source for that.
    replaced = {entry.origin for entry in context.library.entries().values() if entry.replaces}
    changes = []
    with offers_of(remote) as (listing, scratch):
        for offer in listing.offers:
            entry = entries.pop(offer.skill.id, None)
            try:
                if entry is None:
                    changes.append(staging.addition(offer.skill.id, offer))
                elif entry.origin not in replaced:
                    update = staging.update(library, entry, offer, base_files=_no_base, scratch=scratch)
                    if update:
                        changes.append(update)
            except Error as error:
                logger.warning("%s is not proposed. %s", offer.skill.id, error)
    for name, entry in entries.items():
        if any(inside(path, entry.path) for path in listing.broken):
            logger.warning("%s is broken in %s, so its approved version stays.", name, remote.location)
            continue
        remarks = ("It is no longer in the source.",)
        changes.append(Change(name=name, action="remove", before=library.current_hash(name, entry), remarks=remarks))
    if not with_declined:
        changes = [change for change in changes if not review.is_declined(change.name, version_of(change))]
    return replace(proposal, changes=tuple(changes))


def _no_base() -> Files:
    """Nobody edits the approved files, so there is never anything to join."""
    return {}


class Reviewer:
    """Keeps one proposal waiting for each reviewed source that has something new."""

    def __init__(self, context: LibraryContext) -> None:
        self._context = context
        self._compared: dict[str, object] = {}

    def compare(self) -> None:
        """Looks at each source whose checkout or approved skills have changed since the last time."""
        for review, remote in reviews(self._context):
            if remote not in self._context.catalog.remotes:
                continue
            try:
                state = (remote.checkout(), stamp(review.library.lock_file))
                if self._compared.get(remote.location) != state:
                    self._propose(staged_review(self._context, review, remote, with_declined=False))
                    self._compared[remote.location] = state
            except (Error, OSError) as error:
                logger.warning("%s could not be compared with its approved skills: %s", remote.location, error)

    def _propose(self, proposal: Proposal) -> None:
        proposals = self._context.proposals
        with proposals.locked():
            is_new = bool(proposal.changes)
            for earlier in proposals.all():
                if earlier.library != proposal.library or not earlier.is_waiting:
                    continue
                if earlier.changes == proposal.changes:  # It is kept, so that its link stays good.
                    is_new = False
                else:
                    proposals.drop(earlier)
            if not is_new:
                proposals.drop(proposal)
                return
            proposals.put(proposal)
        logger.warning("%s. They wait for you in the console, or for `update`.", question(proposal))
