"""Says what the operator lets each skill do, by flags and by the config file as it is now."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from skill_mcp_server.config import config_file
from skill_mcp_server.config.config_file import SkillTable
from skill_mcp_server.config.settings import Settings
from skill_mcp_server.core.errors import Error, SettingsError
from skill_mcp_server.core.files import Stamp, stamp
from skill_mcp_server.core.names import loosely, matches
from skill_mcp_server.core.skill import Skill
from skill_mcp_server.permissions.caller import Caller
from skill_mcp_server.permissions.grant import Grant
from skill_mcp_server.permissions.masking import Mask
from skill_mcp_server.permissions.origins import without_ref
from skill_mcp_server.permissions.requests import Request
from skill_mcp_server.permissions.rights import Host, Network, PersonalVariable, ToolGlob, Unsandboxed
from skill_mcp_server.permissions.skill_tables import FILE_TOOLS, Grantee, table_of
from skill_mcp_server.permissions.stored import GrantStore, StoredRights

logger = logging.getLogger(__name__)

MODEL_VARIABLES = ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN")


class Grants:
    """Looks up a skill's grant. It reads the config file again whenever that has changed."""

    def __init__(self, settings: Settings, environ: Mapping[str, str], store: GrantStore | None = None) -> None:
        self.fault: str | None = None
        """What is wrong with the config file now."""
        self.store_is_down = False
        self.mask = Mask()
        """Hides the secrets that all callers share."""
        self._store = store
        self._stored: dict[tuple[str, str], StoredRights] = {}
        self._masks: dict[str, Mask] = {}
        self._settings = settings
        self._environ = dict(environ)
        self._stamps: list[Stamp | None] | None = None
        self._tables: dict[str, SkillTable] = {}
        self._secrets: config_file.Secrets = {}
        if settings.model:
            # The model's key is the server's own, and no flag passes it on.
            self.mask.learn((name, self._environ.pop(name, "")) for name in MODEL_VARIABLES)
        self._refresh()

    def of(
        self,
        skill: Skill,
        calling_skills: Iterable[Skill] = (),
        *,
        once: Sequence[Request] = (),
        caller: Caller | None = None,
    ) -> Grant:
        """Returns the skill's grant. In a nested call it keeps only what the skills that led to it hold too.

        `once` holds the requests that were allowed for this call only. Whatever acts on the grant names its `caller`:
        then the database is read, and the grant has their own keys. Otherwise its last reading serves.
        """
        self._refresh()
        if caller:
            self.read_store()
        grant = self._own_grant(Grantee.of(skill), once)
        if grant.personal_env:
            keys = self._keys_of(caller) if caller else {}
            origin = without_ref(skill.origin)
            grant = grant.with_keys({name: value for (owner, name), value in keys.items() if owner == origin})
        for outer in calling_skills:
            grant = grant.within(self._own_grant(Grantee.of(outer), once))
        return grant

    def read_store(self) -> None:
        """While the database is down, its grants do not hold: another replica may just have revoked one."""
        if self._store is None or not self._settings.http:
            return
        try:
            stored = self._store.rights()
        except Error:
            self._stored = {key: _only_personal_keys(each) for key, each in self._stored.items()}
            self.store_is_down = True
            return
        for each in stored.values():
            self.mask.learn(each.values.items())
        self._stored, self.store_is_down = stored, False

    def mask_for(self, caller: Caller) -> Mask:
        """Also hides their own keys. For others those stay as they are, or a caller could blank any word for all."""
        return self._masks.get(caller.id) or self._masks.setdefault(caller.id, Mask(shared=self.mask))

    def mask_for_files(self, caller: Caller) -> Mask:
        """Is `mask_for`, after a look at the database, because a run on another replica may have written a key."""
        self._keys_of(caller)
        return self.mask_for(caller)

    def _keys_of(self, caller: Caller) -> dict[tuple[str, str], str]:
        if self._store is None:
            return {}
        try:
            keys = self._store.keys_of(caller.id)
        except Error:
            self.store_is_down = True
            return {}
        self.store_is_down = False
        self.mask_for(caller).learn((name, value) for (_origin, name), value in keys.items())
        return keys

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

    def has_personal_keys(self) -> bool:
        self._refresh()
        return any(table.personal_env for table in self._tables.values())

    def any_reaches_out(self) -> bool:
        """Says whether some skill may use the network or an upstream's tools."""
        self._refresh()
        if self._settings.allow_net or self._settings.allow_host or self._settings.allow_tool:
            return True
        for stored in self._stored.values():
            if any(isinstance(right, Network | Host | ToolGlob | Unsandboxed) for right in stored.rights):
                return True
        return any(table.net or table.hosts or table.tools or table.unsandboxed for table in self._tables.values())

    def _own_grant(self, skill: Grantee, once: Sequence[Request]) -> Grant:
        grant = self._saved_grant(skill)
        if stored := self._stored.get((skill.id, without_ref(skill.origin))):
            grant = grant.extended(stored.rights, stored.values)
        for request in once:
            if skill in request.grantees:
                self.mask.learn(request.values.items())
                grant = grant.extended(request.rights, request.values)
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
            personal_env=table.personal_env,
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
            # Without its personal keys, a skill would run with the operator's key, or with none.
            kept = {name: each for name, each in self._tables.items() if each.personal_env}
            tables = {name: SkillTable(path=each.path, personal_env=each.personal_env) for name, each in kept.items()}
            secrets = {}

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


def _only_personal_keys(stored: StoredRights) -> StoredRights:
    """These take away more than they allow: without them, a run could get the operator's key of that name."""
    return StoredRights([right for right in stored.rights if isinstance(right, PersonalVariable)], {})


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
