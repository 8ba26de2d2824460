"""Tells a skill's own entries in /tmp from those of other programs. macOS cannot give a run a /tmp of its own."""

import os


def entries_of_others(folder: str, record: str) -> list[str]:
    """Returns the names in `folder` that no earlier run of the skill added."""
    own = _recorded(record)
    return [name for name, identity in _identities(folder).items() if identity not in own]


def record_new_entries(folder: str, record: str, others: list[str]) -> None:
    """Notes, after a run, that everything in `folder` but the `others` is the skill's."""
    recorded = _recorded(record)
    new = [
        identity for name, identity in _identities(folder).items() if name not in others and identity not in recorded
    ]
    # Appending keeps what another run of the skill has noted meanwhile.
    with open(record, "ab") as file:
        file.write(b"".join(identity + b"\0" for identity in new))


def _identities(folder: str) -> dict[str, bytes]:
    """With its inode, an entry is not mistaken for a later one of the same name."""
    with os.scandir(folder) as entries:
        return {entry.name: os.fsencode(f"{entry.inode()}/{entry.name}") for entry in entries}


def _recorded(record: str) -> set[bytes]:
    try:
        with open(record, "rb") as file:
            return set(file.read().split(b"\0"))
    except FileNotFoundError:
        return set()
