"""Every setting, written once: the flags, the variables, the config keys and the reference page all come from here."""

import math
import os
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import platformdirs

from skill_mcp_server.config import config_file
from skill_mcp_server.core import limits
from skill_mcp_server.core.errors import SettingsError
from skill_mcp_server.core.names import suggestion
from skill_mcp_server.core.paths import real
from skill_mcp_server.core.text import quote

APP_NAME = "skill-mcp-server"
VARIABLE_PREFIX = "SKILL_MCP_"
TOKEN_VARIABLE = "SKILL_MCP_TOKEN"

_SWITCH_WORDS = dict.fromkeys(("1", "true", "yes", "on"), True) | dict.fromkeys(("0", "false", "no", "off"), False)


def _switch(text: str) -> bool:
    if text.lower() not in _SWITCH_WORDS:
        raise ValueError("true or false")
    return _SWITCH_WORDS[text.lower()]


def _budget(text: str) -> int | None:
    if text.lower() == "all":
        return None
    if not text.isdecimal():
        raise ValueError("a whole number, or all")
    return int(text)


def _seconds(text: str, *, zero: bool = False) -> float:
    try:
        value = float(text)
    except ValueError:
        value = math.nan
    if not (0 < value < math.inf or (zero and value == 0)):
        raise ValueError(f"a number of seconds, {'0 or more' if zero else 'above 0'}")
    return value


def _whole(text: str) -> int:
    if not text.isdecimal():
        raise ValueError("a whole number")
    return int(text)


def _page_size(text: str) -> int:
    if not text.isdecimal() or not limits.SMALLEST_PAGE_CHARS <= int(text) <= limits.LARGEST_PAGE_CHARS:
        raise ValueError(f"a whole number from {limits.SMALLEST_PAGE_CHARS} to {limits.LARGEST_PAGE_CHARS}")
    return int(text)


def parse_url(text: str) -> str:
    if not re.fullmatch(r"https?://[\w.:\[\]-]+(/[\w./~%-]*)?", text, re.ASCII):
        raise ValueError("a URL such as https://skills.example.com")
    return text


class Address(NamedTuple):
    host: str
    port: int

    def __str__(self) -> str:
        return f"{self.host}:{self.port}"


def _address(text: str) -> Address:
    host, _, port = text.rpartition(":")
    if not port.isdecimal() or int(port) > 65535 or "/" in host:
        raise ValueError("a port, or HOST:PORT")
    return Address(host.strip("[]") or "127.0.0.1", int(port))


def _choice(choices: list[str], text: str) -> str:
    if text.lower() not in choices:
        raise ValueError(f"one of {', '.join(choices)}")
    return text.lower()


@dataclass(frozen=True)
class Option:
    help: str
    metavar: str | None = None
    """None for a switch. `DIR` and `FILE` are paths, `MODEL` may be one, and `a|b` is a choice."""
    parse: Callable[[str], Any] = str
    many: bool = False

    def convert(self, value: object, *, where: str, base: Path) -> Any:
        if self.many:
            items = value if isinstance(value, list | tuple) else [value]
            return tuple(self._convert_one(item, where, base) for item in items)
        return self._convert_one(value, where, base)

    def _convert_one(self, value: object, where: str, base: Path) -> Any:
        text = str(value).strip()
        try:
            if isinstance(value, list | dict) or not text or "\0" in text:
                raise ValueError("one value that is not empty")
            if self.metavar is None:
                return _switch(text)
            if self.metavar in ("DIR", "FILE"):
                return real(base / os.path.expanduser(text))
            if self.metavar == "MODEL" and os.path.isdir(folder := base / os.path.expanduser(text)):
                return str(real(folder))
            return _choice(self.metavar.split("|"), text) if "|" in self.metavar else self.parse(text)
        except UnicodeError:
            raise SettingsError(f"{where} is {quote(text)}, which needs a UTF-8 locale. Set LANG=C.UTF-8.") from None
        except ValueError as expected:
            raise SettingsError(f"{where} is {quote(text)}, but must be {expected}.") from None


def _about(*args: Any, **kwargs: Any) -> dict[str, Option]:
    return {"option": Option(*args, **kwargs)}


def _user_folder(find: Callable[..., Path]) -> Callable[[], Path]:
    return lambda: real(find(APP_NAME, appauthor=False))


def default_config() -> Path:
    return _user_folder(platformdirs.user_config_path)() / "config.toml"


@dataclass(frozen=True, kw_only=True)
class Settings:
    skills: tuple[str, ...] = field(
        default=(), metadata=_about("A folder, archive or git URL of skills.", "SOURCE", many=True)
    )
    config: Path = field(
        default_factory=default_config, metadata=_about("The config file (config.toml in your config folder).", "FILE")
    )
    max_tools: int | None = field(
        default=40, metadata=_about("List skills as tools while the total fits N (40), or all.", "N", _budget)
    )
    page_size: int = field(
        default=limits.PAGE_CHARS,
        metadata=_about(f"Characters in one result ({limits.PAGE_CHARS}, which hosts pass on whole).", "N", _page_size),
    )
    pin: tuple[str, ...] = field(default=(), metadata=_about("A skill that is always listed.", "ID", many=True))
    exclude: tuple[str, ...] = field(default=(), metadata=_about("Ids that are never served.", "GLOB", many=True))
    schema_profile: str | None = field(
        default=None,
        metadata=_about("Publish schemas as this provider takes them (unchanged).", "openai|gemini|xai|anthropic"),
    )
    embeddings: str | None = field(
        default=None, metadata=_about("Adds search by meaning: a hub's model, or a folder (off).", "MODEL")
    )
    watch: str = field(default="auto", metadata=_about("How changes are noticed (auto).", "auto|poll|off"))
    refresh: float = field(
        default=300,
        metadata=_about("How often git sources are fetched (300; 0 never).", "SECONDS", partial(_seconds, zero=True)),
    )
    workspace: Path = field(
        default_factory=lambda: real(Path.home() / "skill-workspace"),
        metadata=_about("Where code runs and leaves its files (~/skill-workspace).", "DIR"),
    )
    state_dir: Path = field(
        default_factory=_user_folder(platformdirs.user_state_path),
        metadata=_about("Jobs, records and the skills' private homes (your state folder).", "DIR"),
    )
    cache_dir: Path = field(
        default_factory=_user_folder(platformdirs.user_cache_path),
        metadata=_about("The index, environments and checkouts; safe to delete (your cache folder).", "DIR"),
    )
    read_only: bool = field(default=False, metadata=_about("Serve text and run nothing."))
    sandbox: str = field(
        default="auto",
        metadata=_about("auto refuses to run code where none works (auto).", "auto|bubblewrap|landlock|seatbelt|none"),
    )
    allow_read: tuple[Path, ...] = field(default=(), metadata=_about("A folder that code may read.", "DIR", many=True))
    allow_write: tuple[Path, ...] = field(
        default=(), metadata=_about("A folder that code may change.", "DIR", many=True)
    )
    allow_net: tuple[str, ...] = field(
        default=(), metadata=_about("Skills whose code may use the network; a glob.", "SKILL", many=True)
    )
    allow_env: tuple[str, ...] = field(
        default=(), metadata=_about("A variable of the server's that code may read.", "[SKILL:]NAME", many=True)
    )
    allow_tool: tuple[str, ...] = field(
        default=(),
        metadata=_about("Upstream tools that workflows and delegated skills may call.", "[SKILL:]GLOB", many=True),
    )
    no_install: bool = field(default=False, metadata=_about("Never download packages."))
    timeout: float = field(default=600, metadata=_about("The longest run (600).", "SECONDS", _seconds))
    model: str | None = field(default=None, metadata=_about("Turns delegation on, with this model (off).", "ID"))
    upstream: Path | None = field(
        default=None, metadata=_about("An mcpServers JSON file of servers to route to.", "FILE")
    )
    on_conflict: str = field(
        default="mcp_first",
        metadata=_about(
            "Who gets a bare name that a skill and an upstream share (mcp_first).", "mcp_first|skills_first|error"
        ),
    )
    hooks: Path | None = field(default=None, metadata=_about("A Python file of hooks.", "FILE"))
    feedback: bool = field(default=False, metadata=_about("Offer report_skill_outcome, and show its lessons."))
    no_stats: bool = field(default=False, metadata=_about("Record no usage."))
    http: Address | None = field(
        default=None, metadata=_about("Serve over HTTP and SSE instead of stdio.", "[HOST:]PORT", _address)
    )
    token_file: Path | None = field(default=None, metadata=_about("Bearer tokens, one caller a line.", "FILE"))
    oauth_issuer: str | None = field(default=None, metadata=_about("Accept the JWTs of this issuer.", "URL", parse_url))
    public_url: str | None = field(
        default=None,
        metadata=_about(
            "The address that clients use.", "URL", lambda text: parse_url(text).rstrip("/").removesuffix("/mcp")
        ),
    )
    no_auth: bool = field(default=False, metadata=_about("Let anyone in, also off loopback."))
    allow_code: bool = field(default=False, metadata=_about("Offer run_skill_code over HTTP."))
    rate_limit: int = field(
        default=200, metadata=_about("Requests a second for each caller (200; 0 no limit).", "N", _whole)
    )

    source_base: Path = field(default_factory=Path)
    """What relative paths in `skills` start from: the config file's folder if they were written there."""
    host_sources: tuple[str, ...] = ()
    """The sources that the user's hosts serve, for the commands that also look at those."""


OPTIONS: dict[str, Option] = {each.name: each.metadata["option"] for each in fields(Settings) if each.metadata}


def flag_of(name: str) -> str:
    return "--" + name.replace("_", "-")


def load_settings(flags: Mapping[str, object], environ: Mapping[str, str], *, new_config_ok: bool = False) -> Settings:
    """Each setting from its flag, else its variable, else the config file."""
    values: dict[str, Any] = {}
    for name, option in OPTIONS.items():
        variable = VARIABLE_PREFIX + name.upper()
        if flags.get(name) not in (None, ()):
            values[name] = option.convert(flags[name], where=flag_of(name), base=Path())
        elif text := environ.get(variable, "").strip():
            given = [item for item in text.split(",") if item.strip()] if option.many else text
            values[name] = option.convert(given, where=variable, base=Path())

    path: Path = values.get("config") or default_config()
    if "config" in values and not new_config_ok and not path.exists():
        raise SettingsError(f"The config file {path} does not exist. Create it, or leave out --config.")
    stored = _from_file(path)
    if "skills" in stored and "skills" not in values:
        values["source_base"] = path.parent
    return Settings(**stored | values)


def stored_settings(path: Path) -> Settings:
    """As the config file alone has them."""
    return Settings(**_from_file(path))


def _from_file(path: Path) -> dict[str, Any]:
    values = {}
    for key, value in config_file.read(path).settings.items():
        name = key.lower().replace("-", "_")
        if name not in OPTIONS or name == "config":
            known = (flag_of(option)[2:] for option in OPTIONS if option != "config")
            raise SettingsError(f"{path}: unknown key {quote(key)}.{suggestion(key, known)}")
        values[name] = OPTIONS[name].convert(value, where=f"{path}: {key}", base=path.parent)
    return values
