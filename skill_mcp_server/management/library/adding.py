"""Proposes to add what is at an address. An address from a model is not fetched before a person agrees."""

import itertools
import os
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from skill_mcp_server.core.cache import discard
from skill_mcp_server.core.errors import Error
from skill_mcp_server.core.names import slug, suggestion
from skill_mcp_server.core.paths import real
from skill_mcp_server.core.progress import Progress
from skill_mcp_server.core.text import encodable, quote
from skill_mcp_server.library.lock import Entry, origin_in
from skill_mcp_server.library.store import Library
from skill_mcp_server.management.library.context import LibraryContext
from skill_mcp_server.management.library.offers import Listing, Offer, fetching, list_offers
from skill_mcp_server.management.library.staging import Staging
from skill_mcp_server.management.library.updating import update_of
from skill_mcp_server.management.library.wording import first_few
from skill_mcp_server.permissions.caller import Caller
from skill_mcp_server.permissions.origins import without_ref
from skill_mcp_server.sources.fetching import Fetcher
from skill_mcp_server.sources.spellings import Address
from skill_mcp_server.state.proposals import Change, Proposal

_MOST_NAMES_SHOWN = 300
_MOST_SKILLS_SHOWN = 40


def typed_address(context: LibraryContext, address: Address) -> Proposal:
    """Returns the proposal for an address that a person gave, and so has agreed to."""
    return Proposal(kind="add", stage="agreed", library=str(context.library.folder), address=address)


def models_address(context: LibraryContext, address: Address, caller: Caller) -> Proposal:
    """Returns the proposal that there is for the address, or saves a new one. Nothing is fetched."""
    with context.proposals.locked():
        earlier = [each for each in context.proposals_of(caller) if _is_for_the_same_place(each, address)]
        for proposal in reversed(earlier):
            is_no_to_the_address = proposal.stage == "denied" and not proposal.changes
            if is_no_to_the_address and proposal.session == context.session:
                return proposal
            if proposal.address == address and _still_holds(context, proposal):
                return context.proposals.put(replace(proposal, session=context.session))

        context.check_room_for(caller)
        # Whoever has agreed to an address is not asked again when the model names other skills from it.
        was_agreed = any(_was_fetched_and_not_taken(each) for each in earlier if each.session == context.session)
        proposal = replace(
            typed_address(context, address),
            stage="agreed" if was_agreed else "new",
            caller_id=caller.id,
            caller_name=caller.name,
            session=context.session,
        )
        return context.proposals.put(proposal)


def _is_for_the_same_place(proposal: Proposal, address: Address) -> bool:
    """Says whether the proposal has this address, whichever skills either names."""
    return proposal.address is not None and replace(proposal.address, names=address.names) == address


def _was_fetched_and_not_taken(proposal: Proposal) -> bool:
    return proposal.stage in ("ready", "failed") or (proposal.stage == "done" and not proposal.changes)


def _still_holds(context: LibraryContext, proposal: Proposal) -> bool:
    """Says whether the proposal is still the answer to the same question, so that nobody need be asked again."""
    if proposal.stage == "done":
        return bool(proposal.changes) and all(context.library.has_folder(each.name) for each in proposal.changes)
    return proposal.is_waiting or (proposal.stage == "denied" and proposal.session == context.session)


def staged_additions(context: LibraryContext, proposal: Proposal, progress: Progress) -> Proposal:
    """Fetches the address, and returns the proposal with its changes. That is not saved yet."""
    address, library = proposal.address, Library(Path(proposal.library))
    assert address
    entries = library.entries()
    if proposal.caller_id and address.kind == "path" and str(real(address.location)) != address.location:
        raise Error(f"{address} has become a link since it was proposed, so it is not read.")

    within = context.proposals.make_folder(proposal)
    discard(context.proposals.files_of(proposal))
    with fetching(address, within=within, progress=progress) as fetcher:
        listing = list_offers(address, fetcher, is_typed=not proposal.caller_id)
        chosen = _chosen(listing, address)
        adder = _Adder(context, library, entries, Staging(context.proposals.files_of(proposal)), fetcher)
        for offer in chosen:
            progress.report(f"Reading {offer.skill.id}")
            try:
                adder.add(offer)
            except Error as error:
                if address.names or len(chosen) == 1:
                    raise
                adder.remarks.append(f"{offer.skill.id} is passed over. {error}")

    remarks = list(adder.remarks)
    if address.names:
        for offer in chosen:
            remarks += offer.remarks
    else:
        remarks += listing.remarks
        if listing.elsewhere:
            remarks.append(_plugins_elsewhere(listing))
    return replace(proposal, changes=tuple(adder.changes), remarks=tuple(map(encodable, dict.fromkeys(remarks))))


def _chosen(listing: Listing, address: Address) -> list[Offer]:
    if not listing.offers:
        advice = _plugins_elsewhere(listing) or "A skill is a folder with a SKILL.md."
        raise Error(" ".join([f"There is no skill in {address}.", *listing.remarks, advice]))
    if not address.names:
        return listing.offers
    chosen: list[Offer] = []
    for name in address.names:
        if not (named := listing.named(name)):
            ids = [offer.skill.id for offer in listing.offers]
            hint = suggestion(name, ids) or f" Its skills are: {first_few(ids, most=_MOST_SKILLS_SHOWN)}."
            message = f"{address} has no skill or plugin {quote(name)}.{hint}"
            raise Error(" ".join([message, *listing.remarks, _plugins_elsewhere(listing)]).strip())
        chosen += [offer for offer in named if not any(offer is each for each in chosen)]
    return chosen


def _plugins_elsewhere(listing: Listing) -> str:
    names = [slug(str(entry.get("name"))) for entry in listing.elsewhere]
    if not names:
        return ""
    listed = first_few(names, most=_MOST_NAMES_SHOWN)
    return f"Its marketplace lists plugins in other repositories. Name one to have it fetched: {listed}."


class _Adder:
    """Stages offers one by one, each under a name that nothing else has."""

    def __init__(
        self, context: LibraryContext, library: Library, entries: dict[str, Entry], staging: Staging, fetcher: Fetcher
    ) -> None:
        self.changes: list[Change] = []
        self.remarks: list[str] = []
        self._library = library
        self._staging = staging
        self._fetcher = fetcher
        self._entries = {without_ref(entry.origin): entry for entry in entries.values()}
        skills = context.catalog.snapshot.skills
        self._served = {without_ref(skill.origin): skill.id for skill in skills.values()}
        self._taken = {*entries, *(skill.id for skill in skills.values() if not skill.sample)}

    def add(self, offer: Offer) -> None:
        origin = without_ref(origin_in(offer.fetched.source, offer.path))
        if entry := self._entries.get(origin):
            self._update(entry, offer)
        elif origin in self._served:
            self.remarks.append(f"{self._served[origin]} is already served from there.")
        else:
            self._add_new(offer)

    def _update(self, entry: Entry, offer: Offer) -> None:
        if offer.fetched.listed_in not in ("", entry.listed_in):  # It could name a stranger's branch there.
            self.remarks.append(f"{entry.name} is already in the library, and does not follow this marketplace.")
        elif change := update_of(entry, offer, self._library, self._staging, self._fetcher):
            self.changes.append(change)
        else:
            self.remarks.append(f"{entry.name} is already in the library, and has not changed.")

    def _add_new(self, offer: Offer) -> None:
        name = next(name for name in _names_for(offer) if self._is_free(name))
        self._taken.add(name)
        change = self._staging.addition(name, offer)
        if name != offer.skill.id:
            remark = f"The name {offer.skill.id} is taken by another skill, which stays. This one is called {name}."
            change = replace(change, remarks=(remark, *change.remarks))
        self.changes.append(change)

    def _is_free(self, name: str) -> bool:
        return name not in self._taken and not self._library.has_folder(name)


def _names_for(offer: Offer) -> Iterator[str]:
    """Yields names without end: its own, then with its plugin's or its repository's in front."""
    name = offer.skill.id
    yield name
    places = re.split(r"[/\\:]", without_ref(offer.fetched.source))
    stems = [slug(os.path.splitext(place)[0]) for place in reversed(places)]
    generic = ("", "skills", "skill", "index", "agent-skills", "well-known", name)
    qualifier = next((each for each in (slug(offer.plugin_name), *stems) if each not in generic), "other")
    yield f"{qualifier}-{name}"
    for number in itertools.count(2):
        yield f"{qualifier}-{name}-{number}"
