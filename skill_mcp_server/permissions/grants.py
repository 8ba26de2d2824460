"""Says what the operator lets each skill do, by flags and by the config file as it is now."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from skill_mcp_server.config import config_file
from skill_mcp_server.config.config_file import SkillTable
from skill_mcp_server.config.settings import Settings
from skill_mcp_server.core.destinations import HostRule, shared_rules
from skill_mcp_server.core.errors import SettingsError
from skill_mcp_server.core.files import Stamp, stamp
from skill_mcp_server.core.names import loosely, matches
from skill_mcp_server.core.paths import inside
from skill_mcp_server.core.skill import Skill
from skill_mcp_server.permissions.masking import Mask
from skill_mcp_server.permissions.requests import Request
from skill_mcp_server.permissions.rights import (
    Host,
    ModelCode,
    Network,
    ReadFolder,
    Right,
    ToolGlob,
    Unsandboxed,
    Variable,
    WritableCopy,
    WriteFolder,
)
from skill_mcp_server.permissions.skill_tables import FILE_TOOLS, Grantee, table_of

logger = logging.getLogger(__name__)

MODEL_VARIABLES = ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN")


@dataclass(frozen=True, kw_only=True)
class Grant:
    """Holds all the rights that one skill has in one call."""

    net: bool = False
    hosts: tuple[HostRule, ...] = ()
    env: tuple[tuple[str, str], ...] = ()
    """The names of its variables, each with its value."""
    passes_on: tuple[str, ...] = ()
    """Further names, without values. A skill that it calls may use its own variables of these names."""
    read: tuple[Path, ...] = ()
    write: tuple[Path, ...] = ()
    code: bool = False
    writable: bool = False
    unsandboxed: bool = False
    packages: tuple[str, ...] = ()
    tools: tuple[str, ...] = ()

    @property
    def variables(self) -> dict[str, str]:
        return dict(self.env)

    @property
    def folders(self) -> tuple[Path, ...]:
        """Returns every folder that it may read, which includes those that it may change."""
        return tuple(dict.fromkeys(self.read + self.write))

    @property
    def kept_from_model_code(self) -> tuple[Right, ...]:
        rights: list[Right] = [Network()] if self.net else [Host(str(rule)) for rule in self.hosts]
        rights += [Variable(name) for name in self.variables]
        if self.unsandboxed:
            rights.append(Unsandboxed())
        return tuple(dict.fromkeys(rights))

    def includes(self, right: Right) -> bool:
        """Says whether this grant has one of the rights that are kept from a model's code."""
        match right:
            case Host():
                return self.net or any(rule.covers(HostRule.parse(right.value)) for rule in self.hosts)
            case Variable():
                return right.value in self.variables
            case Network():
                return self.net
            case _:
                return isinstance(right, Unsandboxed) and self.unsandboxed

    def within(self, outer: "Grant") -> "Grant":
        """Returns what is left of this grant in a call that is made by a skill with the grant `outer`."""
        return replace(
            self,
            net=self.net and outer.net,
            hosts=self._hosts_within(outer),
            env=tuple((name, value) for name, value in self.env if name in (*outer.variables, *outer.passes_on)),
            read=_overlap(self.folders, outer.folders),
            write=_overlap(self.write, outer.write),
            code=self.code and outer.code,
            writable=self.writable and outer.writable,
            unsandboxed=self.unsandboxed and outer.unsandboxed,
        )

    def extended(self, request: Request) -> "Grant":
        """Returns this grant with the rights of a request that was allowed once."""

        def values(kind: type[Right]) -> list[str]:
            return [right.value for right in request.rights if isinstance(right, kind)]

        return replace(
            self,
            net=self.net or Network() in request.rights,
            hosts=(*self.hosts, *map(HostRule.parse, values(Host))),
            env=tuple(sorted((self.variables | request.values).items())),
            passes_on=(*self.passes_on, *values(Variable)),
            read=(*self.read, *map(Path, values(ReadFolder))),
            write=(*self.write, *map(Path, values(WriteFolder))),
            code=self.code or ModelCode() in request.rights,
            writable=self.writable or WritableCopy() in request.rights,
            unsandboxed=self.unsandboxed or Unsandboxed() in request.rights,
            tools=(*self.tools, *values(ToolGlob)),
        )

    def _hosts_within(self, outer: "Grant") -> tuple[HostRule, ...]:
        """The whole network includes every host."""
        if outer.net:
            return self.hosts
        return outer.hosts if self.net else shared_rules(self.hosts, outer.hosts)

    def for_model_code(self) -> "Grant":
        """Returns the grant for code that a model wrote, which keeps more than folders only with `code`."""
        return self if self.code else replace(self, net=False, hosts=(), env=(), unsandboxed=False)


def is_kept_from_model_code(right: Right) -> bool:
    return isinstance(right, Network | Host | Variable | Unsandboxed)


class Grants:
    """Looks up a skill's grant. It reads the config file again whenever that has changed."""

    def __init__(self, settings: Settings, environ: Mapping[str, str]) -> None:
        self.fault: str | None = None
        """What is wrong with the config file now."""
        self.mask = Mask()
        self._settings = settings
        self._environ = dict(environ)
        self._stamps: list[Stamp | None] | None = None
        self._tables: dict[str, SkillTable] = {}
        self._secrets: config_file.Secrets = {}
        if settings.model:
            # The model's key is the server's own, and no flag passes it on.
            self.mask.learn((name, self._environ.pop(name, "")) for name in MODEL_VARIABLES)
        self._refresh()

    def of(self, skill: Skill, calling_skills: Iterable[Skill] = (), *, once: Sequence[Request] = ()) -> Grant:
        """Returns the skill's grant. In a nested call it keeps only what the skills that led to it hold too.

        `once` holds the requests that were allowed for this call only.
        """
        self._refresh()
        grant = self._own_grant(Grantee.of(skill), once)
        for outer in calling_skills:
            grant = grant.within(self._own_grant(Grantee.of(outer), once))
        return grant

    def of_file_tools(self, *, once: Sequence[Request] = ()) -> Grant:
        """Returns the grant of the workspace tools where no skill calls them. They read all that any skill may."""
        self._refresh()
        grant = self._own_grant(FILE_TOOLS, once)
        readable = list(grant.read)
        for table in self._tables.values():
            readable += table.read + table.write
        return replace(grant, read=tuple(readable))

    def allow_tool(self, skills: Iterable[Skill], names: list[str], *, once: Sequence[Request] = ()) -> bool:
        """Says whether each of the skills was granted an upstream tool, by any of its `names`."""
        for skill in skills:
            globs = self.of(skill, once=once).tools
            if not any(matches(name, glob) for glob in globs for name in names):
                return False
        return True

    def any_reaches_out(self) -> bool:
        """Says whether some skill may use the network or an upstream's tools."""
        self._refresh()
        if self._settings.allow_net or self._settings.allow_host or self._settings.allow_tool:
            return True
        return any(table.net or table.hosts or table.tools or table.unsandboxed for table in self._tables.values())

    def _own_grant(self, skill: Grantee, once: Sequence[Request]) -> Grant:
        grant = self._saved_grant(skill)
        for request in once:
            if skill in request.grantees:
                self.mask.learn(request.values.items())
                grant = grant.extended(request)
        return grant

    def _saved_grant(self, skill: Grantee) -> Grant:
        settings = self._settings
        table_name = table_of(skill, self._tables) or ""
        table = self._tables.get(table_name, SkillTable())
        stored_secrets = self._secrets.get(loosely(table_name), {})
        variables = {}
        for name in table.env:
            value = stored_secrets.get(name) or self._environ.get(name)
            if value is not None:
                variables[name] = value
        for name in _values_for(skill, settings.allow_env):
            if name in self._environ:
                variables[name] = self._environ[name]

        hosts = [each.rule for each in settings.allow_host if not each.skills or _is_named_by(skill, each.skills)]
        return Grant(
            hosts=(*table.hosts, *hosts),
            net=table.net or any(_is_named_by(skill, glob) for glob in settings.allow_net),
            env=tuple(sorted(variables.items())),
            passes_on=tuple(name for name in table.env if name not in variables),
            read=settings.allow_read + table.read,
            write=settings.allow_write + table.write,
            code=table.code,
            writable=table.writable,
            unsandboxed=table.unsandboxed,
            packages=table.packages,
            tools=(*table.tools, *_values_for(skill, settings.allow_tool)),
        )

    def _refresh(self) -> None:
        file = self._settings.config
        stamps = [stamp(file), stamp(config_file.secrets_path(file))]
        if stamps == self._stamps:
            return
        self.fault = None
        try:
            tables, secrets = config_file.read(file).skills, config_file.read_secrets(file)
        except SettingsError as error:
            self.fault = f"No saved grant holds until this is mended: {error}"
            logger.error("%s", self.fault)
            tables, secrets = {}, {}

        names = [entry.rpartition(":")[2] for entry in self._settings.allow_env]
        for table in tables.values():
            names += table.env
        variables = [(name, self._environ.get(name, "")) for name in names]
        for stored in secrets.values():
            variables += stored.items()
        self.mask.learn(variables)

        if self._settings.http:  # A folder that the operator opened to their own chat is not for every caller.
            tables = {name: table for name, table in tables.items() if name != FILE_TOOLS.id}
        self._tables = tables
        self._secrets = {loosely(name): values for name, values in secrets.items()}
        self._stamps = stamps


def grants_by_name(settings: Settings) -> bool:
    """Says whether a skill could get a right just for its name."""
    if any(each.skills for each in settings.allow_host):
        return True
    if settings.allow_net or any(":" in entry for entry in settings.allow_env + settings.allow_tool):
        return True
    tables = config_file.read(settings.config).skills
    return any(table.path is None for name, table in tables.items() if name != FILE_TOOLS.id)


def _is_named_by(skill: Grantee, glob: str) -> bool:
    return skill.is_known_by_name and matches(skill.id, glob)


def _values_for(skill: Grantee, entries: tuple[str, ...]) -> list[str]:
    """Returns the values that are meant for this skill, of entries of the form `[SKILL:]VALUE`."""
    values = []
    for entry in entries:
        glob, _, value = entry.rpartition(":")
        if not glob or _is_named_by(skill, glob):
            values.append(value)
    return values


def _overlap(first: tuple[Path, ...], second: tuple[Path, ...]) -> tuple[Path, ...]:
    """Returns the folders that lie in both sets."""
    shared = []
    for one in first:
        for other in second:
            if inside(one, other):
                shared.append(one)
            elif inside(other, one):
                shared.append(other)
    return tuple(dict.fromkeys(shared))
