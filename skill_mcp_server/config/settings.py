"""Lists every setting once. The flags, the variables, the config keys and the reference page all come from here."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, get_type_hints

import platformdirs

from skill_mcp_server.config import config_file, options
from skill_mcp_server.config.options import Address, AllowedHost, Option, choice, folder_or_name, path, switch, value
from skill_mcp_server.core import limits
from skill_mcp_server.core.errors import SettingsError
from skill_mcp_server.core.names import suggestion
from skill_mcp_server.core.paths import real
from skill_mcp_server.core.text import quote

APP_NAME = "skill-mcp-server"
TOKEN_VARIABLE = "SKILL_MCP_TOKEN"
CLIENT_SECRET_VARIABLE = "SKILL_MCP_OAUTH_CLIENT_SECRET"


def default_config() -> Path:
    return real(platformdirs.user_config_path(APP_NAME, appauthor=False)) / "config.toml"


def default_workspace() -> Path:
    return real(Path.home() / "skill-workspace")


def _default_state_dir() -> Path:
    return real(platformdirs.user_state_path(APP_NAME, appauthor=False))


def _default_cache_dir() -> Path:
    return real(platformdirs.user_cache_path(APP_NAME, appauthor=False))


@dataclass(frozen=True, kw_only=True)
class Settings:
    """Holds what the operator chose. A field that is annotated with an `Option` is a setting."""

    skills: Annotated[tuple[str, ...], value("SOURCE", "A folder, archive or git URL of skills.", many=True)] = ()
    config: Annotated[Path, path("FILE", "The config file (config.toml in your config folder).")] = field(
        default_factory=default_config
    )
    library: Annotated[
        Path | None,
        path("DIR", "Where added and saved skills live (~/skill-library; over HTTP, library in the state folder)."),
    ] = None
    review: Annotated[bool, switch("A git source's new commits wait for your approval.")] = False
    max_tools: Annotated[
        int | None,
        value("N", "List skills as tools while the total fits N (40), or all.", parse=options.parse_tool_budget),
    ] = 40
    page_size: Annotated[
        int,
        value(
            "N",
            f"Characters in one result ({limits.PAGE_CHARS}, which hosts pass on whole).",
            parse=options.parse_page_size,
        ),
    ] = limits.PAGE_CHARS
    pin: Annotated[tuple[str, ...], value("ID", "A skill that is always listed.", many=True)] = ()
    exclude: Annotated[tuple[str, ...], value("GLOB", "Ids that are never served.", many=True)] = ()
    schema_profile: Annotated[
        str | None,
        choice(["openai", "gemini", "xai", "anthropic"], "Publish schemas as this provider takes them (unchanged)."),
    ] = None
    embeddings: Annotated[
        str | None, folder_or_name("MODEL", "Adds search by meaning: a hub's model, or a folder (off).")
    ] = None
    watch: Annotated[str, choice(["auto", "poll", "off"], "How changes are noticed (auto).")] = "auto"
    refresh: Annotated[
        float,
        value("SECONDS", "How often git sources are fetched (300; 0 never).", parse=options.parse_seconds_or_zero),
    ] = 300

    workspace: Annotated[Path, path("DIR", "Where code runs and leaves its files (~/skill-workspace).")] = field(
        default_factory=default_workspace
    )
    state_dir: Annotated[Path, path("DIR", "Jobs, records and the skills' private homes (your state folder).")] = field(
        default_factory=_default_state_dir
    )
    cache_dir: Annotated[
        Path, path("DIR", "The index, environments and checkouts; safe to delete (your cache folder).")
    ] = field(default_factory=_default_cache_dir)

    read_only: Annotated[bool, switch("Serve text and run nothing.")] = False
    sandbox: Annotated[
        str,
        choice(
            ["auto", "bubblewrap", "landlock", "seatbelt", "none"], "auto refuses to run code where none works (auto)."
        ),
    ] = "auto"
    allow_read: Annotated[tuple[Path, ...], path("DIR", "A folder that code may read.", many=True)] = ()
    allow_write: Annotated[tuple[Path, ...], path("DIR", "A folder that code may change.", many=True)] = ()
    allow_net: Annotated[
        tuple[str, ...], value("SKILL", "Skills whose code may use the network; a glob.", many=True)
    ] = ()
    allow_host: Annotated[
        tuple[AllowedHost, ...],
        value(
            "[SKILL:]HOST",
            "A host that code may reach: name, *.name or name:port.",
            many=True,
            parse=options.parse_allowed_host,
        ),
    ] = ()
    allow_env: Annotated[
        tuple[str, ...], value("[SKILL:]NAME", "A variable of the server's that code may read.", many=True)
    ] = ()
    allow_tool: Annotated[
        tuple[str, ...],
        value("[SKILL:]GLOB", "Upstream tools that workflows and delegated skills may call.", many=True),
    ] = ()
    no_ask: Annotated[bool, switch("Put no requests to the user, and only name the grant command.")] = False
    no_console: Annotated[bool, switch("Serve no web pages.")] = False
    no_install: Annotated[bool, switch("Never download packages or programs.")] = False
    program_mirror: Annotated[
        str | None, value("URL", "A mirror of conda-forge, for missing programs.", parse=options.parse_mirror)
    ] = None
    timeout: Annotated[float, value("SECONDS", "The longest run (600).", parse=options.parse_seconds)] = 600

    model: Annotated[str | None, value("ID", "Turns delegation on, with this model (off).")] = None
    upstream: Annotated[Path | None, path("FILE", "An mcpServers JSON file of servers to route to.")] = None
    on_conflict: Annotated[
        str,
        choice(
            ["mcp_first", "skills_first", "error"],
            "Who gets a bare name that a skill and an upstream share (mcp_first).",
        ),
    ] = "mcp_first"
    hooks: Annotated[Path | None, path("FILE", "A Python file of hooks.")] = None
    feedback: Annotated[bool, switch("Offer report_skill_outcome, and show its lessons.")] = False
    no_stats: Annotated[bool, switch("Record no usage.")] = False

    http: Annotated[
        Address | None, value("[HOST:]PORT", "Serve over HTTP and SSE instead of stdio.", parse=options.parse_address)
    ] = None
    token_file: Annotated[Path | None, path("FILE", "Bearer tokens, one caller a line.")] = None
    oauth_issuer: Annotated[str | None, value("URL", "Accept the JWTs of this issuer.", parse=options.parse_url)] = None
    oauth_audience: Annotated[
        tuple[str, ...], value("TEXT", "An audience that is accepted beside the public URL.", many=True)
    ] = ()
    oauth_scope: Annotated[tuple[str, ...], value("TEXT", "A scope that every JWT must have.", many=True)] = ()
    oauth_groups_claim: Annotated[str, value("NAME", "The claim that lists a caller's groups (groups).")] = "groups"
    oauth_client_id: Annotated[
        str | None,
        value("ID", f"Signs people in to the console through the issuer; a secret is in {CLIENT_SECRET_VARIABLE}."),
    ] = None
    database: Annotated[
        str | None,
        value("URL", "PostgreSQL, for what replicas share (SQLite in the state folder).", parse=options.parse_database),
    ] = field(default=None, repr=False)
    public_url: Annotated[str | None, value("URL", "The address that clients use.", parse=options.parse_public_url)] = (
        None
    )
    no_auth: Annotated[bool, switch("Let anyone in, also off loopback.")] = False
    allow_code: Annotated[bool, switch("Offer run_skill_code over HTTP.")] = False
    rate_limit: Annotated[
        int, value("N", "Requests a second for each caller (200; 0 no limit).", parse=options.parse_whole_number)
    ] = 200

    source_base: Path = field(default_factory=Path)
    """What relative paths in `skills` start from: the config file's folder if they were written there."""
    host_sources: tuple[str, ...] = ()
    """The sources that the user's hosts serve, for the commands that also look at those."""
    with_library: bool = True
    """It is false for a command that is about the named sources alone."""

    @property
    def library_dir(self) -> Path:
        if self.library:
            return real(self.library)
        return self.state_dir / "library" if self.http else real(Path.home() / "skill-library")


def _options() -> dict[str, Option]:
    found = {}
    for name, annotation in get_type_hints(Settings, include_extras=True).items():
        for option in getattr(annotation, "__metadata__", ()):
            found[name] = option
    return found


OPTIONS = _options()
"""The option of each setting, by the name of its field."""


def flag_of(name: str) -> str:
    return "--" + name.replace("_", "-")


def variable_of(name: str) -> str:
    return f"SKILL_MCP_{name.upper()}"


def load_settings(flags: Mapping[str, object], environ: Mapping[str, str], *, new_config_ok: bool = False) -> Settings:
    """Takes each setting from its flag, or else from its variable, or else from the config file."""
    given: dict[str, Any] = {}
    for name, option in OPTIONS.items():
        if flags.get(name) not in (None, ()):
            given[name] = option.convert(flags[name], where=flag_of(name), base=Path())
        elif text := environ.get(variable_of(name), "").strip():
            written = [item for item in text.split(",") if item.strip()] if option.many else text
            given[name] = option.convert(written, where=variable_of(name), base=Path())

    file: Path = given.get("config") or default_config()
    if "config" in given and not new_config_ok and not file.exists():
        raise SettingsError(f"The config file {file} does not exist. Create it, or leave out --config.")
    stored = _from_file(file)
    if "skills" in stored and "skills" not in given:
        given["source_base"] = file.parent
    return Settings(**stored | given)


def stored_settings(file: Path) -> Settings:
    """Returns the settings as the config file alone has them."""
    return Settings(**_from_file(file))


def _from_file(file: Path) -> dict[str, Any]:
    return settings_in(config_file.read(file), file)


def settings_in(config: config_file.Config, file: Path) -> dict[str, Any]:
    """Returns the values of the settings in a config file, or raises an error if one is wrong or unknown."""
    names = [name for name in OPTIONS if name != "config"]
    stored = {}
    for key, written in config.settings.items():
        name = key.lower().replace("-", "_")
        if name not in names:
            keys = [name.replace("_", "-") for name in names]
            raise SettingsError(f"{file}: unknown key {quote(key)}.{suggestion(key, [*keys, 'access'])}")
        stored[name] = OPTIONS[name].convert(written, where=f"{file}: {key}", base=file.parent)
    return stored
