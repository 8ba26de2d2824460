"""Finds what an address has to offer: skills, and the commands of plugins."""

from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

from skill_mcp_server.catalog.single_scan import scan_once
from skill_mcp_server.catalog.snapshot import Snapshot
from skill_mcp_server.core.errors import Error
from skill_mcp_server.core.guard import confine
from skill_mcp_server.core.names import loosely, slug
from skill_mcp_server.core.paths import inside
from skill_mcp_server.core.progress import Progress
from skill_mcp_server.core.skill import Json, Skill, Source
from skill_mcp_server.core.text import quote
from skill_mcp_server.formats.document import Document
from skill_mcp_server.formats.reader import read_skill
from skill_mcp_server.library.contents import name_from
from skill_mcp_server.management.library.gathering import Gathered, gather_command, gather_skill
from skill_mcp_server.sources.fetched import Fetched
from skill_mcp_server.sources.fetching import Fetcher
from skill_mcp_server.sources.plugins import MARKETPLACE, Plugin, listed_elsewhere, listed_here, plugin_in
from skill_mcp_server.sources.remarks import in_words, within
from skill_mcp_server.sources.spellings import Address

if TYPE_CHECKING:
    from skill_mcp_server.sandbox.network.download_proxy import DownloadProxy

# The largest marketplaces list hundreds of other repositories. Of so many, only those that are named are fetched.
_MOST_PLUGINS_FETCHED_UNNAMED = 12


@dataclass(frozen=True, kw_only=True)
class Offer:
    """Is one skill or command in a source that has been fetched."""

    skill: Skill
    snapshot: Snapshot
    fetched: Fetched
    plugin: Plugin | None = None
    is_command: bool = False

    @property
    def path(self) -> str:
        """Returns its place in the source."""
        path = name_from(self.fetched.root, self.skill.origin)
        return "" if path == "." else path

    @property
    def plugin_name(self) -> str:
        return self.fetched.plugin or (self.plugin.name if self.plugin else "")

    @property
    def remarks(self) -> list[str]:
        """Says which of its own files were passed over when the source was fetched."""
        return in_words(within(self.fetched.remarks, self.path))

    def is_called(self, name: str) -> bool:
        spellings = (self.skill.id, self.skill.meta.name, Path(self.path).stem, f"{self.plugin_name}:{self.skill.id}")
        return loosely(name).removeprefix("/") in map(loosely, spellings)

    def gather(self) -> Gathered:
        if self.is_command and self.plugin:
            return gather_command(self.skill, plugin_folder=self.plugin.folder)
        return gather_skill(self.skill, self.snapshot)


@dataclass
class Listing:
    """Collects all that was found at one address."""

    offers: list[Offer] = field(default_factory=list)
    elsewhere: list[Json] = field(default_factory=list)
    """A marketplace's entries in other repositories that have not been fetched."""
    broken: list[str] = field(default_factory=list)
    """The paths of the skills' files that cannot be read."""
    remarks: list[str] = field(default_factory=list)

    def named(self, name: str) -> list[Offer]:
        """Returns the skill of that name, or else all of the plugin of that name, or else the command."""
        called = [offer for offer in self.offers if offer.is_called(name)]
        called.sort(key=lambda offer: loosely(offer.skill.id) != loosely(name))
        skills = [offer for offer in called if not offer.is_command]
        in_plugin = [offer for offer in self.offers if loosely(offer.plugin_name) == loosely(name)]
        return skills[:1] or in_plugin or called[:1]


@contextmanager
def fetching(agreed: Address, *, within: Path, progress: Progress) -> Iterator[Fetcher]:
    """Yields a fetcher whose folders last as long as the block. Only the host of `agreed` may be a private one."""
    proxies: list[DownloadProxy] = []

    def proxy_url() -> str:
        # Importing this takes 50 ms, which a source on the disk does without.
        from skill_mcp_server.sandbox.network.download_proxy import DownloadProxy  # noqa: PLC0415

        if not proxies:
            proxies.append(resources.enter_context(closing(DownloadProxy(agreed.location))))
        return proxies[0].url

    with ExitStack() as resources:
        scratch = resources.enter_context(TemporaryDirectory(dir=within, ignore_cleanup_errors=True))
        try:
            yield resources.enter_context(closing(Fetcher(Path(scratch), proxy=proxy_url, progress=progress)))
        except Error:
            if not proxies or not proxies[0].refused:
                raise
            private = proxies[0].refused[0]
            raise Error(f"{agreed} leads to the private address {private}, which is not fetched.") from None


def list_offers(address: Address, fetcher: Fetcher, *, is_typed: bool, goes_elsewhere: bool = True) -> Listing:
    """Fetches the address and, with `goes_elsewhere`, what is needed of the other repositories in its marketplace.

    `is_typed` says that a person gave the address.
    """
    listing = Listing()
    sources = fetcher.fetch(address)
    for fetched in sources:
        add_offers(listing, fetched, scratch=fetcher.scratch)
    listing.remarks += fetcher.remarks

    if not goes_elsewhere:
        return listing

    may_be_local = is_typed and address.is_on_this_disk
    for entry in _entries_to_fetch(listing, address):
        listing.elsewhere.remove(entry)
        try:
            plugin = fetcher.fetch_plugin(entry, listed_in=sources[0].source, may_be_local=may_be_local)
            add_offers(listing, plugin, scratch=fetcher.scratch)
        except Error as error:
            remark = f"The plugin {quote(str(entry.get('name')))} is not fetched. {error}"
            if _is_named(entry, address):
                raise Error(remark) from None
            listing.remarks.append(remark)
    return listing


def add_offers(listing: Listing, fetched: Fetched, *, scratch: Path) -> None:
    """Adds to the listing the skills, the commands and the other repositories that one folder offers."""
    root = fetched.root
    confined = confine(root / fetched.folder, [root])
    if confined is None or not confined.path.is_dir():
        raise Error(f"{fetched.source} has no folder {quote(fetched.folder)}.")
    top = confined.path

    snapshot = scan_once(top, root=root, scratch=scratch)
    listing.remarks += in_words(within(fetched.remarks, fetched.folder))
    for problem in snapshot.problems:
        if problem.level == "error":
            path = name_from(root, problem.path)
            listing.broken.append(path)
            listing.remarks.append(f"{quote(path)} is passed over. {problem.message}")

    # An archive usually holds one folder with everything in it.
    marketplaces = [top, *(path.parent.parent for path in top.glob(f"*/{MARKETPLACE}"))]
    if not fetched.listed_in:
        for folder in marketplaces:
            listing.elsewhere += listed_elsewhere(folder, root=root)
    plugins: list[Plugin] = []
    for folder in dict.fromkeys([*marketplaces, root]):
        plugins += listed_here(folder, root=root)
    skills = [skill for skill in snapshot.skills.values() if not skill.sample]
    plugins += _unlisted_plugins(plugins, skills, fetched, top=top)

    for skill in skills:
        holders = [plugin for plugin in plugins if plugin.holds(skill.origin)]
        nearest = max(holders, key=lambda plugin: len(plugin.folder.parts), default=None)
        listing.offers.append(Offer(skill=skill, snapshot=snapshot, fetched=fetched, plugin=nearest))
    plugins_in_top = [plugin for plugin in plugins if inside(plugin.folder, top)]
    _add_commands(listing, plugins_in_top, skills, snapshot=snapshot, fetched=fetched)


def _add_commands(
    listing: Listing, plugins: list[Plugin], skills: list[Skill], *, snapshot: Snapshot, fetched: Fetched
) -> None:
    seen = {Path(skill.path) for skill in skills}
    for plugin in plugins:
        for path in plugin.commands():
            if path in seen:
                continue
            seen.add(path)
            if command := _read_command(path, plugin):
                offer = Offer(skill=command, snapshot=snapshot, fetched=fetched, plugin=plugin, is_command=True)
                listing.offers.append(offer)
            else:
                name = name_from(fetched.root, path)
                listing.remarks.append(f"{quote(name)} is passed over, because it cannot be read.")


def _unlisted_plugins(listed: list[Plugin], skills: list[Skill], fetched: Fetched, *, top: Path) -> Iterator[Plugin]:
    """Yields those that only a manifest names, or only the marketplace that led here."""
    folders = {top, *(folder for skill in skills for folder in Path(skill.origin).parents)}
    for folder in sorted(folders - {plugin.folder for plugin in listed}):
        if inside(folder, fetched.root) and (plugin := plugin_in(folder, root=fetched.root)):
            yield plugin
        elif folder == top and fetched.plugin:
            yield Plugin(name=fetched.plugin, folder=top, root=fetched.root, listing={})


def _read_command(path: Path, plugin: Plugin) -> Skill | None:
    document = read_skill((str(path),), default_name=path.stem)
    if not isinstance(document, Document) or not slug(path.stem):
        return None
    return Skill(
        id=slug(path.stem),
        category=slug(plugin.name),
        meta=document.meta,
        path=str(path),
        digest="",
        source=Source(str(plugin.root)),
        boundary=str(plugin.root),
        origin=str(path),
    )


def _entries_to_fetch(listing: Listing, address: Address) -> list[Json]:
    named = [entry for entry in listing.elsewhere if _is_named(entry, address)]
    named_plugins = {loosely(str(entry.get("name"))) for entry in named}
    has_all = all(listing.named(name) or _plugin_part(name) in named_plugins for name in address.names)
    if (address.names and has_all) or len(listing.elsewhere) > _MOST_PLUGINS_FETCHED_UNNAMED:
        return named
    return list(listing.elsewhere)


def _is_named(entry: Json, address: Address) -> bool:
    return loosely(str(entry.get("name"))) in map(_plugin_part, address.names)


def _plugin_part(name: str) -> str:
    return loosely(name).partition(":")[0]
