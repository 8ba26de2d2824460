"""Proposes to take what has changed in the sources of the library's skills."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

from skill_mcp_server.core.cache import discard
from skill_mcp_server.core.errors import Error
from skill_mcp_server.core.progress import Progress
from skill_mcp_server.core.text import encodable
from skill_mcp_server.library.contents import Files
from skill_mcp_server.library.lock import Entry
from skill_mcp_server.library.store import Library
from skill_mcp_server.management.library.context import LibraryContext
from skill_mcp_server.management.library.offers import Listing, Offer, fetching, list_offers
from skill_mcp_server.management.library.pinned import address_of, pinned_files, pinned_listing
from skill_mcp_server.management.library.staging import Staging
from skill_mcp_server.sources.fetching import Fetcher
from skill_mcp_server.sources.spellings import address_of_source
from skill_mcp_server.state.proposals import Change, Proposal


def new_check(context: LibraryContext) -> Proposal:
    """Returns the proposal to look for updates. It is not saved."""
    return Proposal(kind="update", stage="agreed", library=str(context.library.folder))


def saved_check(context: LibraryContext) -> Proposal:
    """Saves a new check, in place of the earlier ones of this library that still wait for an answer."""
    check = new_check(context)
    with context.proposals.locked():
        for earlier in context.proposals.all():
            if earlier.kind == "update" and earlier.stage == "ready" and earlier.library == check.library:
                context.proposals.drop(earlier)
        return context.proposals.put(check)


def staged_updates(
    context: LibraryContext, proposal: Proposal, progress: Progress, *, names: Sequence[str] = ()
) -> Proposal:
    """Fetches the sources of those skills, or of all. The proposal's remarks say which could not be checked."""
    library = Library(Path(proposal.library))
    groups = defaultdict(list)
    for name, entry in library.entries().items():
        if entry.source and (not names or name in names):
            groups[entry.listed_in, "" if entry.listed_in else entry.source].append(entry)  # One fetch serves each.

    within = context.proposals.make_folder(proposal)
    discard(context.proposals.files_of(proposal))
    staging = Staging(context.proposals.files_of(proposal))
    changes, failures = [], []
    for entries in groups.values():
        address = address_of(entries, pinned=False)
        try:
            with fetching(address, within=within, progress=progress) as fetcher:
                # A marketplace may lead to a local repository only if a person has taken one from it.
                is_typed = all(address_of_source(entry.source).is_on_this_disk for entry in entries)
                listing = list_offers(address, fetcher, is_typed=is_typed, goes_elsewhere=bool(entries[0].listed_in))
                for entry in entries:
                    try:
                        if change := update_of(entry, _successor_of(entry, listing), library, staging, fetcher):
                            changes.append(change)
                    except Error as error:
                        failures.append(f"{entry.name} stays as it is. {error}")
        except Error as error:
            failures.append(f"Not checked: {', '.join(entry.name for entry in entries)}. {error}")
    return replace(proposal, changes=tuple(changes), remarks=tuple(map(encodable, failures)))


def update_of(entry: Entry, offer: Offer, library: Library, staging: Staging, fetcher: Fetcher) -> Change | None:
    """Stages the offer as the entry's next version. The pinned one is fetched only if an edit has to be joined."""

    @cache
    def base_files() -> Files:
        try:
            return pinned_files(entry, pinned_listing([entry], fetcher)) if entry.commit else {}
        except Error:  # Then the user's file and the author's are kept side by side.
            return {}

    return staging.update(library, entry, offer, base_files=base_files, scratch=fetcher.scratch)


def _successor_of(entry: Entry, listing: Listing) -> Offer:
    """Returns the offer at the entry's place or, if its author has moved it, the only one of its name."""
    offers = [offer for offer in listing.offers if offer.is_command == entry.is_prompt]
    if entry.listed_in:
        offers = [offer for offer in offers if offer.plugin_name == entry.plugin]
    else:
        offers = [offer for offer in offers if not offer.fetched.listed_in]
    namesakes = [offer for offer in offers if offer.is_called(Path(entry.path).stem or entry.name)]
    in_its_place = [offer for offer in offers if offer.path == entry.path]
    candidates = in_its_place or namesakes
    if len(candidates) != 1:
        raise Error(f"It is no longer in {entry.source}, or is broken there. `remove` takes it out.")
    return candidates[0]
