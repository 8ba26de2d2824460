"""Keeps the changes to the library that wait for a person. Each has a folder, with the very files that it would add."""

import json
import os
import re
import secrets
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Literal

from skill_mcp_server.core import limits
from skill_mcp_server.core.cache import discard
from skill_mcp_server.core.errors import Error
from skill_mcp_server.core.files import own_folder, write_atomically
from skill_mcp_server.core.typed_json import from_json
from skill_mcp_server.library.lock import Entry
from skill_mcp_server.sources.spellings import Address

FORMAT_VERSION = 1
_FILE = "proposal.json"
_ID = re.compile(r"[0-9a-f]{16}")

Stage = Literal["new", "agreed", "ready", "done", "denied", "failed"]
"""An address is `new` until a person has `agreed` to have it fetched. Changes that are `ready` wait for them again."""


@dataclass(frozen=True, kw_only=True)
class Facts:
    """Holds what can be seen in a skill's files. It is no verdict."""

    scripts: tuple[str, ...] = ()
    hosts: tuple[str, ...] = ()
    variables: tuple[str, ...] = ()
    programs: tuple[str, ...] = ()
    hidden: tuple[str, ...] = ()
    """What a person would not see by reading it."""
    licence: str = ""
    never_started: tuple[str, ...] = ()
    """Its plugin's MCP servers and hooks."""


@dataclass(frozen=True, kw_only=True)
class Change:
    """Says what would become of one skill."""

    name: str
    action: Literal["add", "save", "correct", "update", "remove"]
    entry: Entry | None = None
    """It describes the files that wait. A removal has none."""
    before: str = ""
    """The content hash that the skill must still have in the library, or nothing if its name must be free."""
    in_place: str = ""
    """The user's own folder that is changed, if it is not the library."""
    replaced: dict[str, str | None] = field(default_factory=dict)
    """For a change in place, each file that is written, with the hash that it must still have."""
    description: str = ""
    facts: Facts = Facts()
    new: Facts | None = None
    """What the version before it did not have, if there is one."""
    remarks: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Proposal:
    """Is one question to a person about the library."""

    version: int = FORMAT_VERSION
    id: str = field(default_factory=lambda: secrets.token_hex(8))
    made_at: float = field(default_factory=time.time)
    kind: Literal["add", "save", "update", "review"]
    stage: Stage
    library: str
    caller_id: str = ""
    """Whose model asked. It is empty if a person did."""
    caller_name: str = ""
    session: str = ""
    """The run of the server in which it was last put. A no holds for that."""
    address: Address | None = None
    changes: tuple[Change, ...] = ()
    remarks: tuple[str, ...] = ()
    outcome: str = ""
    """What came of it, in words."""

    @property
    def is_waiting(self) -> bool:
        return self.stage in ("new", "agreed", "ready")


class Proposals:
    """Reads and changes the proposals. A decision that is made in one process holds in all."""

    def __init__(self, state_dir: Path) -> None:
        self._folder = state_dir / "proposals"
        self._parsed: dict[str, tuple[bytes, Proposal]] = {}

    def all(self) -> list[Proposal]:
        """Returns those that have not expired, oldest first."""
        found = [proposal for name in self._ids() if (proposal := self.find(name))]
        self._parsed = {name: self._parsed[name] for name in {each.id for each in found} & self._parsed.keys()}
        return sorted(found, key=lambda proposal: proposal.made_at)

    def find(self, proposal_id: str) -> Proposal | None:
        """One that cannot be read is not found, so it changes nothing."""
        if not _ID.fullmatch(proposal_id):
            return None
        try:
            data = (self._folder / proposal_id / _FILE).read_bytes()
            known = self._parsed.get(proposal_id)
            proposal = known[1] if known and known[0] == data else from_json(Proposal, json.loads(data))
        except (OSError, ValueError, Error):
            return None
        self._parsed[proposal_id] = data, proposal
        # New commits wait until they are decided, or newer ones take their place.
        lasts = (proposal.kind == "review" and proposal.is_waiting) or not _is_old(proposal.made_at)
        return proposal if lasts and proposal.version == FORMAT_VERSION else None

    def files_of(self, proposal: Proposal) -> Path:
        """Returns the folder with a folder and a diff for each change."""
        return self._folder / proposal.id / "files"

    def make_folder(self, proposal: Proposal) -> Path:
        """Makes the proposal's own folder. Only the user can read it, because an address may hold a token."""
        return own_folder(own_folder(self._folder, "--state-dir", mode=0o700) / proposal.id, "--state-dir")

    def put(self, proposal: Proposal) -> Proposal:
        write_atomically(self.make_folder(proposal) / _FILE, json.dumps(asdict(proposal)).encode())
        if not proposal.is_waiting:
            discard(self.files_of(proposal))
        return proposal

    def drop(self, proposal: Proposal) -> None:
        discard(self._folder / proposal.id)

    def drop_expired(self) -> None:
        for name in self._ids():
            with suppress(OSError):
                if self.find(name) is None and _is_old((self._folder / name).stat().st_mtime):
                    discard(self._folder / name)

    @contextmanager
    def locked(self, name: str = "proposals") -> Iterator[None]:
        """Keeps others who name the same lock waiting while the block lasts."""
        # Importing filelock takes 15 ms, and most sessions propose nothing.
        from filelock import FileLock  # noqa: PLC0415

        with FileLock(own_folder(self._folder.parent / "locks", "--state-dir") / name):
            yield

    def _ids(self) -> list[str]:
        try:
            return [name for name in os.listdir(self._folder) if _ID.fullmatch(name)]
        except OSError:
            return []


def _is_old(moment: float) -> bool:
    return moment < time.time() - limits.REQUEST_SECONDS
