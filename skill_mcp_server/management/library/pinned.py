"""Fetches the very version that the lock pins: to restore a skill, or to see what the user has edited since."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path, PurePosixPath

from skill_mcp_server.core.errors import Error
from skill_mcp_server.core.files import own_folder
from skill_mcp_server.core.guard import confine
from skill_mcp_server.core.progress import Progress
from skill_mcp_server.core.skill import Level, Problem
from skill_mcp_server.core.text import quote
from skill_mcp_server.library.contents import Files, differing, hashes_of
from skill_mcp_server.library.lock import Entry
from skill_mcp_server.library.store import Library
from skill_mcp_server.management.dialogue import Dialogue
from skill_mcp_server.management.library.gathering import Gathered
from skill_mcp_server.management.library.merging import SET_ASIDE
from skill_mcp_server.management.library.offers import Listing, add_offers, fetching
from skill_mcp_server.management.library.staging import Staging
from skill_mcp_server.management.library.wording import first_few
from skill_mcp_server.sources.fetching import Fetcher
from skill_mcp_server.sources.spellings import Address, address_of_source

_MOST_FILES_NAMED = 5


def address_of(entries: list[Entry], *, pinned: bool) -> Address:
    """Returns where entries that share a source come from: their pinned version, or else the newest."""
    first = entries[0]
    if first.listed_in and not pinned:
        return replace(address_of_source(first.listed_in), names=tuple(entry.plugin for entry in entries))
    address = address_of_source(first.source)
    # The names only spare the work of fetching other skills.
    names = [PurePosixPath(entry.path).name for entry in entries]
    if pinned and first.commit:
        address = replace(address, ref=first.commit)
    return replace(address, names=tuple(names) if all(names) else ())


def pinned_listing(entries: list[Entry], fetcher: Fetcher) -> Listing:
    """Returns what the entries' source offered at their pinned version."""
    listing = Listing()
    for fetched in fetcher.fetch(address_of(entries, pinned=True)):
        add_offers(listing, replace(fetched, plugin=entries[0].plugin), scratch=fetcher.scratch)
        folders = {entry.path.rpartition("/commands/")[0] for entry in entries if entry.is_prompt and entry.listed_in}
        for folder in folders - {""}:  # Only the marketplace said that there is a plugin.
            add_offers(listing, replace(fetched, folder=folder, plugin=entries[0].plugin), scratch=fetcher.scratch)
    return listing


def pinned_files(entry: Entry, listing: Listing) -> Files:
    """Returns the entry's files as its source had them, or raises an error if the source now has others."""
    offer = next((offer for offer in listing.offers if offer.path == entry.path), None)
    if offer is None:
        raise Error(f"{entry.source} has no skill at {quote(entry.path)}.")
    found = offer.gather().files
    files = {}
    for name in entry.authors_files:  # Another release may judge otherwise which files a skill shares.
        file = found.get(name) or confine(Path(offer.skill.path).parent / name, [Path(offer.skill.boundary)])
        if file and file.path.is_file():
            files[name] = file
    if wrong := differing(hashes_of(files), entry.authors_files):
        raise Error(f"{entry.source} does not have what the lock pins: the hash of {quote(wrong[0])} differs.")
    return files


def restore(library: Library, *, cache: Path, progress: Progress, dialogue: Dialogue) -> Iterator[str]:
    """Fetches the skills that the lock lists and the library lacks. Yields each failure, which stops no other skill."""
    groups = defaultdict(list)
    for entry in library.entries().values():
        if library.has_folder(entry.name):
            continue
        if entry.source:
            groups[entry.source, entry.commit, entry.listed_in].append(entry)
        else:
            yield f"{entry.name} was saved from a chat, and has no source. Copy its folder into {library.folder}."

    for entries in groups.values():
        agreed = address_of(entries, pinned=False)
        try:
            with fetching(agreed, within=own_folder(cache, "--cache-dir"), progress=progress) as fetcher:
                yield from _restore_from(pinned_listing(entries, fetcher), entries, library, dialogue, fetcher.scratch)
        except Error as error:
            yield f"Not restored: {', '.join(entry.name for entry in entries)}. {error}"


def _restore_from(
    listing: Listing, entries: list[Entry], library: Library, dialogue: Dialogue, scratch: Path
) -> Iterator[str]:
    staging = Staging(scratch / "staged")
    steps, restored = [], []
    for entry in entries:
        try:
            steps.append(staging.restoring(entry.name, Gathered(pinned_files(entry, listing), entry.inner), like=entry))
        except Error as error:
            yield f"{entry.name} is not restored. {error}"
        else:
            restored.append(entry)
    library.apply(steps)

    for entry in restored:
        dialogue.say(f"Restored {entry.name} at {entry.version}.")
        if entry.source_files:
            dialogue.remark(f"warning: {entry.name} had corrections, which a lock does not hold. Copy its folder.")


def drift(library: Library, *, level: Level) -> Iterator[Problem]:
    """Yields a problem for each skill whose files are not those that the lock pins."""
    for name, entry in library.entries().items():
        place = str(library.folder / name)
        if not library.has_folder(name):
            fix = f"{'Run `prepare`' if entry.source else 'Copy its folder here'}, or run `remove {name}`."
            yield Problem(place, 1, "error", f"Drift from the lock: {name} is pinned, but its folder is missing.", fix)
        elif changed := _edited_files(library, entry):
            names = first_few(changed, most=_MOST_FILES_NAMED)
            fix = "If the edit is yours, an update keeps it."
            if entry.source:
                fix += " For the pinned version, delete the folder and run `prepare`."
            yield Problem(place, 1, level, f"Drift from the lock: in {name}, {names} changed since it was pinned.", fix)


def _edited_files(library: Library, entry: Entry) -> list[str]:
    """Deleting the author's file that an update set aside is how a conflict ends, and so is no drift."""
    names = differing(hashes_of(library.files_of(entry.name, entry)), entry.files)
    return [name for name in names if not name.endswith(SET_ASIDE)]
