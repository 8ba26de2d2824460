"""Reads what people paste to name skills: an address in any usual spelling, or a README's command with one in it."""

import os
import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal
from urllib.parse import unquote, urlsplit

from skill_mcp_server.core.errors import Error
from skill_mcp_server.core.text import quote, without_credentials
from skill_mcp_server.sources.git import GitRemote

DOWNLOAD_SUFFIXES = (".zip", ".skill", ".tar.gz", ".tgz", ".tar", ".md", ".json", ".yaml", ".yml")

_SITES = {"github": "https://github.com", "gitlab": "https://gitlab.com"}
_GIT_HOSTS = ("github.com", "gitlab.com", "bitbucket.org", "codeberg.org")
_OFFICIAL_MARKETPLACE = "claude-plugins-official"
_LONGEST_TEXT = 4000
_LONGEST_STEM = 64
_SHORT_FORM = re.compile(r"(?:(?P<site>github|gitlab):)?(?P<path>\w[\w.-]*(?:/[^/\s@#]+)+)/?(?P<rest>[#@].*)?")
_SITE_WITHOUT_SCHEME = re.compile(r"([a-z0-9-]+\.)+[a-z]{2,}(/|$)")
_SCHEME_AND_HOST = re.compile(r"^\w+://[^/]*")
_OVER_SSH = re.compile(r"(?P<url>ssh://[^/]+/[^#@]+|[\w.-]+@[\w.-]+:[^#@]+)(?P<rest>[#@].*)?")
_BROWSER_PATH = re.compile(r"(?P<repository>.+?)(?:/-)?/(?P<view>tree|blob)/(?P<rest>.+)")
_ADD_COMMAND = re.compile(
    r"(?:\$ *)?(?:(?:npx|bunx|pnpm dlx)(?: -y| --yes)? (?:skills(?:@\S+)? (?:add|install)|add-skill)"
    r"|(?:/|claude )plugin marketplace add|git clone) +(?P<words>.+)"
)
_INSTALL_COMMAND = re.compile(r"(?:\$ *)?(?:/|claude )plugin install +(?P<plugin>[\w.-]+)(?:@(?P<marketplace>\S+))?.*")
_OPTIONS_WITH_VALUES = ("-s", "--skill", "-a", "--agent", "-b", "--branch", "--depth", "--scope")
_WORD = re.compile(r""""([^"]*)"|'([^']*)'|(\S+)""")


@dataclass(frozen=True, kw_only=True)
class Address:
    """Says where to fetch skills from, and which."""

    kind: Literal["git", "web", "path"]
    location: str
    """A URL, with any credentials, or an absolute path."""
    ref: str = ""
    folder: str = ""
    """The part of a repository to look in."""
    is_from_browser: bool = False
    """`folder` starts with the ref. Only the repository can say where that ends, because it may hold slashes."""
    names: tuple[str, ...] = ()
    """The skills or plugins that are wanted. Without any, all are."""

    @property
    def source(self) -> str:
        """Returns the address as the lock has it, without credentials."""
        location = without_credentials(self.location)
        if self.kind != "git":
            return location
        return f"git+{location}@{self.ref}" if self.ref else f"git+{location}"

    @property
    def is_on_this_disk(self) -> bool:
        return self.kind == "path" or self.location.startswith(("file:", "/"))

    @property
    def stem(self) -> str:
        """Returns the last name in the location, which names a skill that is the whole source and has no name."""
        path = unquote(_SCHEME_AND_HOST.sub("", self.location)).partition("?")[0]
        names = [name for name in re.split(r"[/\\:]", path) if name.strip(".") and name.lower() != "skill.md"]
        last = "".join(names[-1:]).partition(".")[0]
        return re.sub(r"[^\w-]", "-", last)[:_LONGEST_STEM] or "skill"

    def __str__(self) -> str:
        text = without_credentials(self.location)
        if self.ref:
            text += f" at {self.ref}"
        if self.folder:
            text += f" in {self.folder}"
        return text


def read_address(text: str, *, base: Path) -> Address:
    """Returns what `text` names, without fetching anything. A path that exists, from `base`, wins over a short form."""
    if len(text) > _LONGEST_TEXT or "\0" in text:
        raise Error("That is too long to be an address, or holds a character that none has.")
    lines = [line.strip().strip("`").strip() for line in text.splitlines()]
    lines = [line for line in lines if line and line not in ("bash", "sh", "shell") and not line.startswith("# ")]
    addresses, plugins, marketplace = [], [], ""
    for line in lines:
        if install := _INSTALL_COMMAND.fullmatch(line):
            plugins.append(install["plugin"])
            marketplace = install["marketplace"]
        elif command := _ADD_COMMAND.fullmatch(line):
            addresses.append(_from_command(command["words"], base=base, is_clone="git clone" in line))
        else:
            addresses.append(_from_spelling(line.strip("<>\"'"), base=base))

    if not addresses and marketplace == _OFFICIAL_MARKETPLACE:
        addresses.append(_from_spelling(f"github:anthropics/{marketplace}", base=base))
    if not addresses and plugins:
        raise Error(
            f"That names the plugin {quote(plugins[0])}, but not where its marketplace is. "
            "Give it together with the line that starts with /plugin marketplace add."
        )
    if len(addresses) != 1:
        raise Error("Give one address, such as owner/repo, a link to a repository or an archive, or a folder.")
    return with_names(addresses[0], plugins)


def with_names(address: Address, names: Iterable[str]) -> Address:
    wanted = [name.strip() for name in (*address.names, *names) if name.strip() not in ("", "*")]
    return replace(address, names=tuple(dict.fromkeys(wanted)))


def address_of_source(source: str) -> Address:
    """Returns the address of a source as the lock has it."""
    if source.startswith("git+"):
        remote = GitRemote.parse(source, cache=Path())
        ref = "" if remote.ref == "HEAD" else remote.ref
        return Address(kind="git", location=remote.url, ref=ref, folder=remote.subdirectory)
    return Address(kind="web" if source.startswith(("http://", "https://")) else "path", location=source)


def path_of(url: str) -> Path:
    """Returns the path in a `file:` URL. On Windows, a drive's letter follows a slash there."""
    path = unquote(_SCHEME_AND_HOST.sub("", url))
    return Path(path[1:] if os.name == "nt" and path[2:3] == ":" else path)


def _from_command(text: str, *, base: Path, is_clone: bool) -> Address:
    """Reads the words after `npx skills add` or `git clone`. An option's values follow it."""
    values: dict[str, list[str]] = {"": []}
    option = ""
    spaced = re.sub(r"(?<!\S)(--\w+)=", r"\1 ", text)
    for word in map("".join, _WORD.findall(spaced)):
        if word.startswith("-"):
            option = word if word in _OPTIONS_WITH_VALUES else ""
        else:
            values.setdefault(option, []).append(word)
            if is_clone or not values[""]:
                option = ""
    if not values[""]:
        raise Error(f"{quote(without_credentials(text))} holds no address.")
    address = _from_spelling(values[""][0], base=base)
    if is_clone and address.kind != "path":
        branch = "".join(values.get("-b") or values.get("--branch", []))
        address = _with_rest(replace(address, kind="git"), f"#{branch}")
    return with_names(address, [*values.get("-s", []), *values.get("--skill", [])])


def _from_spelling(text: str, *, base: Path) -> Address:
    if text.startswith("git+"):
        return address_of_source(text)
    if text.lower().startswith(("http://", "https://")):
        return _from_url(text)
    if text.startswith("file://"):
        url, hash_sign, rest = text.partition("#")
        path = path_of(url)
        if (path / ".git").exists() or _is_bare_repository(path):
            return _with_rest(Address(kind="git", location=url.rstrip("/")), hash_sign + rest)
        return Address(kind="path", location=str(path))

    path = Path(os.path.abspath(base / os.path.expanduser(text)))
    if os.path.exists(path) or os.path.isabs(text) or text.startswith((".", "~")):
        if _is_bare_repository(path):
            return Address(kind="git", location=path.as_uri())
        return Address(kind="path", location=str(path))
    if match := _OVER_SSH.fullmatch(text):
        return _with_rest(Address(kind="git", location=match["url"]), match["rest"])
    if text.lower().endswith(DOWNLOAD_SUFFIXES) and "/" not in text:
        return Address(kind="path", location=str(path))
    if _SITE_WITHOUT_SCHEME.match(text):
        return _from_url(f"https://{text}")
    if match := _SHORT_FORM.fullmatch(text):
        site = match["site"] or "github"
        return _with_rest(_in_repository(_SITES[site], match["path"], has_groups=site == "gitlab"), match["rest"])
    raise Error(
        f"{quote(without_credentials(text))} is neither a file nor an address. "
        "Give owner/repo, a link to a repository or an archive, or a folder."
    )


def _from_url(text: str) -> Address:
    try:
        parts = urlsplit(text)
        host = (parts.hostname or "").removeprefix("www.")
        _port = parts.port  # Reading it raises if it is no number.
    except ValueError:
        host = ""
    if not host:
        raise Error(f"{quote(without_credentials(text))} is not a valid address.")
    site = f"{parts.scheme}://{parts.netloc}".replace("://www.github.com", "://github.com")
    path = unquote(parts.path).strip("/")
    view = _BROWSER_PATH.fullmatch(path)
    if view and (host in _GIT_HOSTS or "/-/" in path or view["repository"].count("/") == 1):
        folder = view["rest"]
        if view["view"] == "blob":
            folder = folder.rpartition("/")[0]
        location = f"{site}/{view['repository'].removesuffix('.git')}"
        return Address(kind="git", location=location, folder=folder, is_from_browser=True)

    rest = ""
    if host in _GIT_HOSTS:
        path, at_sign, name = path.partition("@")
        rest = at_sign + name
    if parts.fragment:
        rest = f"#{unquote(parts.fragment)}"
    if host in _GIT_HOSTS and "/" in path and not path.lower().endswith(DOWNLOAD_SUFFIXES):
        address = _in_repository(site, path, has_groups=host == "gitlab.com")
        return _with_rest(address, "" if parts.fragment in ("readme", "readme-ov-file") else rest)
    if path.endswith(".git"):
        return _with_rest(Address(kind="git", location=f"{site}/{path}"), rest)
    return Address(kind="web", location=parts._replace(fragment="").geturl())


def _in_repository(site: str, path: str, *, has_groups: bool) -> Address:
    """GitLab's groups nest, so there all of a path names the repository."""
    names = path.split("/")
    length = len(names) if has_groups else 2
    repository = "/".join(names[:length]).removesuffix(".git")
    return Address(kind="git", location=f"{site}/{repository}", folder="/".join(names[length:]))


def _with_rest(address: Address, rest: str | None) -> Address:
    """Reads `#REF`, `@NAME` or `#REF@NAME`."""
    ref, _, name = (rest or "").partition("@")
    return with_names(replace(address, ref=ref.removeprefix("#") or address.ref), [name])


def _is_bare_repository(path: Path) -> bool:
    return os.path.isfile(path / "HEAD") and os.path.isdir(path / "objects")
