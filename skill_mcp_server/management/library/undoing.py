"""Removes a skill from the library, and takes back the last change of one."""

from pathlib import Path
from typing import NamedTuple

from skill_mcp_server.core.errors import Error
from skill_mcp_server.core.names import slug, suggestion
from skill_mcp_server.core.text import quote
from skill_mcp_server.library.in_place import InPlaceEdits
from skill_mcp_server.library.store import Library, Step
from skill_mcp_server.library.versions import Record
from skill_mcp_server.management.library.context import LibraryContext
from skill_mcp_server.management.library.reviewed_sources import Review
from skill_mcp_server.management.library.reviewing import reviews, version_in

_CHANGES = {"add": "adding", "save": "saving", "correct": "correction", "update": "update", "remove": "removal"}


class LastChange(NamedTuple):
    """Is what `undo` would take back for one skill."""

    record: Record
    store: Library | InPlaceEdits

    @property
    def in_words(self) -> str:
        return _CHANGES.get(self.record.action, "change")


class Undone(NamedTuple):
    """Says what `undo` did."""

    in_words: str
    kept: Path | None
    """Where the files now are that the skill had until then, if it had any."""


def remove(context: LibraryContext, given: str) -> str:
    """Removes a skill from the library, and returns what was done, in words."""
    library, name = context.library, name_in_store(context, given)
    entries = library.entries()
    if name not in entries and not (name and (library.folder / name).is_dir()):
        if skill := context.catalog.snapshot.lookup(given):
            raise Error(
                f"{skill.id} is no folder of the library: it comes from {skill.origin}. --exclude leaves it out."
            )
        raise Error(f"The library has no skill {quote(given)}.{suggestion(given, entries)}")
    library.apply([Step(name, "remove", before=library.current_hash(name, entries.get(name)))])
    context.audit.record_now(context.person, "library", skill=name, outcome="remove")
    context.catalog.refresh([library.folder])
    return f"Removed {name}. Undo brings it back."


def undo(context: LibraryContext, given: str) -> Undone:
    """Takes back the last change of a skill."""
    changes = last_changes(context)
    name = slug(given) if slug(given) in changes else name_in_store(context, given)
    if name not in changes:
        raise Error(f"There is no change of {quote(given)} to undo.{suggestion(given, changes)}")
    store = changes[name].store
    if isinstance(store, Library) and store is not context.library:
        Review(store).decline({name: version_in(store, name)})
    record, kept = store.undo(name)
    context.audit.record_now(context.person, "library", skill=name, outcome="undo")
    context.catalog.refresh([store.folder if isinstance(store, Library) else Path(record.folder)])

    text = f"Undid the {changes[name].in_words} of {name}"
    text += f", in {record.folder}." if record.folder else "."
    return Undone(text, kept if kept.exists() else None)


def last_changes(context: LibraryContext) -> dict[str, LastChange]:
    """Returns the newest change of each skill that has one: in the library, in place, or under review."""
    stores: list[Library | InPlaceEdits] = [context.library, context.catalog.edits]
    stores += [review.library for review, _remote in reviews(context)]
    changes: dict[str, LastChange] = {}
    for store in stores:
        store.journal.settle()
        for name in store.versions.names():
            if latest := store.versions.latest(name):
                _folder, record = latest
                if _is_for_a_namesake(context, name, record):
                    continue
                if name not in changes or record.made_at > changes[name].record.made_at:
                    changes[name] = LastChange(record, store)
    return changes


def _is_for_a_namesake(context: LibraryContext, name: str, record: Record) -> bool:
    """Says whether a change in place was made to another folder than the one that is served under that name."""
    served = context.catalog.snapshot.skills.get(name)
    return bool(record.folder) and served is not None and Path(served.path).parent != Path(record.folder)


def name_in_store(context: LibraryContext, given: str) -> str:
    """Returns the name under which a library keeps the skill, which lacks the prefix of its source."""
    skill = context.catalog.snapshot.skills.get(slug(given))
    if skill and skill.source.prefix:
        return skill.id.removeprefix(f"{skill.source.prefix}-")
    return slug(given)
