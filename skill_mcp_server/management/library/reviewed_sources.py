"""Keeps the library from which a git source is served under `--review`, and fills it at the first start."""

import json
import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from skill_mcp_server.config.settings import Settings
from skill_mcp_server.core.errors import Error
from skill_mcp_server.core.files import own_folder, write_atomically
from skill_mcp_server.library.store import HISTORY, Library, reviewed_copy
from skill_mcp_server.management.library.offers import Listing, Offer, add_offers
from skill_mcp_server.management.library.staging import Staging, entry_for
from skill_mcp_server.sources.fetched import Fetched
from skill_mcp_server.sources.git import GitRemote
from skill_mcp_server.sources.places import find_places
from skill_mcp_server.sources.spellings import address_of_source
from skill_mcp_server.state.proposals import Proposals

logger = logging.getLogger(__name__)

FORMAT_VERSION = 1
_RECORD = "review.json"


class Review:
    """Holds the approved version of each skill of one git source, and the versions that were turned down."""

    def __init__(self, library: Library) -> None:
        self.library = library
        self._file = library.folder / HISTORY / _RECORD
        self.location = ""
        self._declined: dict[str, str] = {}
        with suppress(OSError, ValueError, KeyError, TypeError):  # Without it, a person is only asked again.
            record = json.loads(self._file.read_bytes())
            self.location, self._declined = str(record["source"]), dict(record["declined"])

    def is_declined(self, name: str, version: str) -> bool:
        return self._declined.get(name) == version

    def decline(self, versions: dict[str, str]) -> None:
        """Keeps those versions from being proposed again. `update` still offers them."""
        self._declined |= versions
        record = {"version": FORMAT_VERSION, "source": self.location, "declined": self._declined}
        write_atomically(self._file, json.dumps(record).encode())


def begin_reviews(settings: Settings) -> None:
    """Takes each git source that is new to `--review` as it is now, because the operator has just named it."""
    for place in find_places(settings):
        if place.remote is None:
            continue
        review = Review(reviewed_copy(settings.state_dir, place.remote.location))
        with Proposals(settings.state_dir).locked("reviews"):
            if review.location != place.remote.location:
                review.location = place.remote.location
                review.decline({})
            if not review.library.lock_file.exists():
                _take_all(review.library, place.remote)


def _take_all(library: Library, remote: GitRemote) -> None:
    with offers_of(remote) as (listing, scratch):
        steps, staging = [], Staging(scratch / "staged")
        for offer in listing.offers:
            name = offer.skill.id
            try:
                gathered = offer.gather()
                steps.append(staging.restoring(name, gathered, like=entry_for(offer, gathered)))
            except Error as error:
                logger.error("%s is not served. %s", name, error)
        library.apply(steps)


@contextmanager
def offers_of(remote: GitRemote) -> Iterator[tuple[Listing, Path]]:
    """Yields the skills of the checkout. A git source that is served has no commands, so they are left out."""
    checkout = remote.checkout()
    source = remote.location.partition("#")[0]
    fetched = Fetched(root=checkout, folder=remote.subdirectory, source=source, commit=checkout.name)
    with TemporaryDirectory(dir=own_folder(remote.folder, "--cache-dir"), ignore_cleanup_errors=True) as scratch:
        listing = Listing()
        add_offers(listing, fetched, scratch=Path(scratch))
        listing.offers = [_named_as_served(offer, remote) for offer in listing.offers if not offer.is_command]
        yield listing, Path(scratch)


def _named_as_served(offer: Offer, remote: GitRemote) -> Offer:
    """A skill that is the whole repository and has no name would otherwise be named for the checkout's folder."""
    if offer.skill.id != offer.fetched.commit:
        return offer
    return replace(offer, skill=offer.skill._replace(id=address_of_source(remote.location).stem.lower()))
