"""Holds the parts that every change to the library needs."""

from dataclasses import dataclass, field
from typing import Self

from skill_mcp_server.catalog.catalog import Catalog
from skill_mcp_server.config.settings import Settings
from skill_mcp_server.core import limits
from skill_mcp_server.core.errors import Error
from skill_mcp_server.core.progress import Progress
from skill_mcp_server.library.store import Library
from skill_mcp_server.management.asking import new_session
from skill_mcp_server.permissions.caller import LOCAL_USER, Caller
from skill_mcp_server.state.audit import Audit
from skill_mcp_server.state.proposals import Proposal, Proposals
from skill_mcp_server.state.records import Records


@dataclass(frozen=True, kw_only=True)
class LibraryContext:
    """Stands for one run of the server, or of a command."""

    settings: Settings
    catalog: Catalog
    proposals: Proposals
    audit: Audit
    session: str
    person: Caller = LOCAL_USER
    """Who decides, for the audit log."""
    fetching: dict[str, Progress] = field(default_factory=dict)
    """The progress of the proposals that this process is working on, by their ids."""

    @classmethod
    def of(cls, settings: Settings, catalog: Catalog, records: Records) -> Self:
        proposals, session = Proposals(settings.state_dir), new_session(settings)
        return cls(settings=settings, catalog=catalog, proposals=proposals, audit=records.audit, session=session)

    @property
    def library(self) -> Library:
        return self.catalog.library

    def proposals_of(self, caller: Caller) -> list[Proposal]:
        subject = (caller.id, str(self.library.folder))
        return [each for each in self.proposals.all() if (each.caller_id, each.library) == subject]

    def check_room_for(self, caller: Caller) -> None:
        if sum(each.is_waiting for each in self.proposals_of(caller)) >= limits.WAITING_REQUESTS:
            raise Error(f"{limits.WAITING_REQUESTS} proposals are already waiting, which is the limit.")


def open_catalog(settings: Settings) -> Catalog:
    """Returns the catalog. Under `--review`, each git source first gets the library that it is served from."""
    if settings.review:
        # Importing this takes 30 ms.
        from skill_mcp_server.management.library.reviewed_sources import begin_reviews  # noqa: PLC0415

        begin_reviews(settings)
    return Catalog(settings)
