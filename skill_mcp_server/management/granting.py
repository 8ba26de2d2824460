"""Gives a skill rights, and takes them back."""

from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import NamedTuple

from skill_mcp_server.catalog.catalog import Catalog
from skill_mcp_server.config import config_file
from skill_mcp_server.config.settings import Settings, flag_of
from skill_mcp_server.core.destinations import HostRule
from skill_mcp_server.core.errors import Error, SettingsError, UnknownSkillError
from skill_mcp_server.core.names import is_variable_name, loosely
from skill_mcp_server.core.paths import real
from skill_mcp_server.management.deciding import close_those_now_granted
from skill_mcp_server.management.personal_keys import check_key
from skill_mcp_server.permissions.caller import LOCAL_USER, Caller
from skill_mcp_server.permissions.grant_file import editing
from skill_mcp_server.permissions.origins import without_ref
from skill_mcp_server.permissions.rights import (
    Host,
    PersonalVariable,
    ReadFolder,
    Right,
    Unsandboxed,
    Variable,
    WriteFolder,
    rights_in,
)
from skill_mcp_server.permissions.skill_tables import (
    FILE_TOOLS,
    Grantee,
    id_of,
    name_for_new_table,
    table_of,
    tables_for_id,
)
from skill_mcp_server.sandbox.selection import choose
from skill_mcp_server.state.audit import rights_in_brief
from skill_mcp_server.state.database.connection import DatabaseError
from skill_mcp_server.state.records import Records


class Holding(NamedTuple):
    """Says which rights are saved for a skill, in one place."""

    table_name: str
    """For rights in the database, this is the skill's id."""
    origin: str | None
    rights: list[Right]
    config: Path | None
    """The config file that has them, or None if they are in the database."""

    @property
    def skill_id(self) -> str:
        return id_of(self.table_name)


def holdings(settings: Settings) -> list[Holding]:
    """Returns all the grants that are saved in the config file."""
    return _holdings_in(settings.config)


def _holdings_in(config: Path) -> list[Holding]:
    found = []
    for name, table in sorted(config_file.read(config).skills.items()):
        if rights := rights_in(table):
            found.append(Holding(name, table.path, rights, config=config))
    return found


def team_holdings(records: Records) -> list[Holding]:
    """Returns the grants that were made on the requests of a team's callers."""
    stored = records.team_grants.rights()
    return [Holding(name, origin, each.rights, config=None) for (name, origin), each in stored.items()]


def revocable_holdings(settings: Settings, records: Records, *, by: Caller) -> list[Holding]:
    """Returns the grants that an admin can take back.

    The local user also answers the requests of servers with other config files, so they get the grants of those too.
    """
    configs = [settings.config]
    if not by.remote:
        configs += [request.config for request in records.requests.all() if not request.is_remote]
    found = team_holdings(records)
    for config in dict.fromkeys(configs):
        found += _holdings_in(config)
    return found


def granted_by_flags(settings: Settings) -> list[tuple[str, str]]:
    """Returns each flag that grants something, with its value. These hold until the server is started without."""
    granted = []
    for name in ("allow_read", "allow_write", "allow_net", "allow_host", "allow_env", "allow_tool"):
        granted += [(flag_of(name), str(value)) for value in getattr(settings, name)]
    if settings.sandbox == "none":
        granted.append(("--sandbox", "none"))
    return granted


def grant(
    settings: Settings, records: Records, name: str, rights: Sequence[Right], *, value_of: Callable[[str], str]
) -> Holding:
    """Saves the rights of the skill called `name`, and returns all that it holds. `value_of` asks for a value."""
    rights = [_normalised(right) for right in rights]
    for right in rights:
        if isinstance(right, ReadFolder | WriteFolder) and not Path(right.value).exists():
            raise SettingsError(f"{right.value} does not exist. Create it, or correct the path.")
    skill = _find_skill(settings, name)
    if skill == FILE_TOOLS and not all(isinstance(right, ReadFolder | WriteFolder) for right in rights):
        raise SettingsError(f"{FILE_TOOLS.id} can be granted only --read and --write.")
    if Unsandboxed() in rights and (sandbox := choose(settings.sandbox).sandbox) and sandbox.name != "none":
        raise SettingsError(f"--unsandboxed is only for where no sandbox works, and {sandbox.name} works here.")
    secrets = {right.value: value_of(right.value) for right in rights if isinstance(right, Variable)}
    if rights:
        with editing(settings.config, skill) as edit:
            edit.add(rights, secrets=secrets)
        close_those_now_granted(records, settings.config)
        records.audit.record_now(LOCAL_USER, "grant", skill=skill.id, outcome="always", detail=rights_in_brief(rights))
    table_name = table_of(skill, config_file.read(settings.config).skills)
    held = [each for each in holdings(settings) if each.table_name == table_name]
    with suppress(DatabaseError):
        held += [each for each in team_holdings(records) if each.origin == without_ref(skill.origin)]
    return Holding(skill.id, skill.origin, [right for each in held for right in each.rights], config=settings.config)


def revoke(settings: Settings, records: Records, name: str, rights: Sequence[Right]) -> Holding:
    """Takes these rights back, or all if none is named, and returns what is left. The skill may be gone."""
    rights = [_normalised(right) for right in rights]
    try:
        held = [each for each in team_holdings(records) if loosely(each.skill_id) == loosely(name)]
    except DatabaseError as error:
        if not tables_for_id(name, config_file.read(settings.config).skills):
            raise
        _revoke_among([], settings, records, name, rights)
        raise Error(f"It is revoked in the config file, but what admins allowed could not be read. {error}") from error
    return _revoke_among(held, settings, records, name, rights)


def _revoke_among(
    held: list[Holding], settings: Settings, records: Records, name: str, rights: Sequence[Right]
) -> Holding:
    """Revokes from what the database holds, which is `held`, and from the skill's table in the config file."""
    if not held or tables_for_id(name, config_file.read(settings.config).skills):
        table_name = _table_to_revoke(settings, name)
        name = id_of(table_name)
        held += [each for each in holdings(settings) if each.table_name == table_name]
    left = []
    for holding in held:
        taken = [right for right in holding.rights if not rights or right in rights]
        left += [right for right in holding.rights if right not in taken]
        if taken:
            revoke_held(records, holding, taken, by=LOCAL_USER)
    return Holding(name, None, left, config=settings.config)


def revoke_held(records: Records, holding: Holding, rights: list[Right], *, by: Caller) -> None:
    """Takes back some of the holding's rights."""
    if holding.config is None:
        records.team_grants.revoke(holding.skill_id, holding.origin or "", rights)
    else:
        with editing(holding.config, holding.table_name) as edit:
            if rights == holding.rights:
                edit.revoke_all()
            else:
                edit.revoke(rights)
    records.audit.record_now(by, "grant", skill=holding.skill_id, outcome="revoked", detail=rights_in_brief(rights))


def stored_keys(records: Records, holding: Holding) -> list[str]:
    """Returns the names of the holding's variables that have a stored value. The others get theirs from elsewhere."""
    values: dict[str, str] = {}
    if holding.config is None:
        if stored := records.team_grants.rights().get((holding.skill_id, holding.origin or "")):
            values = stored.values
    else:
        with suppress(SettingsError):  # Rights can be listed and revoked without the file of secrets.
            values = config_file.read_secrets(holding.config).get(holding.table_name, {})
    return [right.value for right in holding.rights if isinstance(right, Variable) and right.value in values]


def change_key(records: Records, holding: Holding | None, name: str, value: str, *, by: Caller) -> None:
    """Replaces a stored key. It grants nothing new."""

    def check_stored(holding: Holding | None) -> Holding:
        if holding is None or name not in stored_keys(records, holding):
            raise Error("That key has been taken back. You will be asked for it if it is needed again.")
        return holding

    check_key(value)
    holding = check_stored(holding)
    if holding.config is None:
        records.team_grants.change_value(holding.skill_id, holding.origin or "", name, value.strip())
    else:
        with editing(holding.config, holding.table_name) as edit:
            check_stored(holding)  # It may have been revoked while this waited for the lock.
            edit.add([Variable(name)], secrets={name: value.strip()})
    records.audit.record_now(by, "key", skill=holding.skill_id, outcome="changed", detail=name)


def _table_to_revoke(settings: Settings, name: str) -> str:
    """Returns the name of the table that is meant, and never that of a namesake which is still there."""
    tables = config_file.read(settings.config).skills
    candidates = tables_for_id(name, tables)
    try:
        skill = _find_skill(settings, name)
    except SettingsError:
        if not candidates:
            raise
        if len(candidates) == 1:
            return candidates[0]
    else:
        if own := table_of(skill, tables):
            return own
        if not candidates:
            return name_for_new_table(skill, tables)

    for candidate in candidates:
        if not _may_still_exist(tables[candidate].path):
            return candidate
    places = " and ".join(str(tables[candidate].path) for candidate in candidates)
    raise SettingsError(f"The grants called {name} are for {places}. Name the source that you mean with --skills.")


def _may_still_exist(origin: str | None) -> bool:
    if origin is None:
        return False
    # The origin of a skill in an archive goes on below the archive's own path.
    is_in_archive = any(folder.is_file() for folder in Path(origin).parents)
    return origin.startswith(config_file.NOT_A_PATH) or is_in_archive or Path(origin).exists()


def _normalised(right: Right) -> Right:
    """Returns the right as it is saved, or raises an error if its value cannot be meant."""
    if isinstance(right, ReadFolder | WriteFolder):
        return type(right)(str(real(Path(right.value).expanduser())))
    if isinstance(right, Host):
        try:
            return Host(str(HostRule.parse(right.value)))
        except ValueError as error:
            raise SettingsError(f"{error}.") from None
    if isinstance(right, Variable | PersonalVariable) and not is_variable_name(right.value):
        raise SettingsError(
            f"{right.flag} takes only the variable's name. The value is asked for, to keep it out of your history."
        )
    return right


def _find_skill(settings: Settings, name: str) -> Grantee:
    if name == FILE_TOOLS.id:
        return FILE_TOOLS
    with closing(Catalog(settings)) as catalog:
        snapshot = catalog.snapshot
    try:
        # `lookup` also finds a skill that only the user may start, and `find` says why a name is unknown.
        return Grantee.of(snapshot.lookup(name) or snapshot.find(name))
    except UnknownSkillError as error:
        raise SettingsError(f"{error.cause} Name its source with --skills.") from None
