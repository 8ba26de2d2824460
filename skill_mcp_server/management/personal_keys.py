"""Lists and stores the keys that each caller gives for themselves."""

from typing import NamedTuple

from skill_mcp_server.catalog.snapshot import Snapshot
from skill_mcp_server.core.errors import Error
from skill_mcp_server.core.skill import Skill
from skill_mcp_server.permissions.caller import Caller
from skill_mcp_server.permissions.grant import Grant
from skill_mcp_server.permissions.grants import Grants
from skill_mcp_server.permissions.origins import without_ref
from skill_mcp_server.state.records import Records

_LONGEST_KEY = 16_000


class WantedKeys(NamedTuple):
    """Is a skill that takes personal keys, with its grant for one caller."""

    skill: Skill
    grant: Grant


def keys_wanted(snapshot: Snapshot, grants: Grants, caller: Caller) -> list[WantedKeys]:
    grants.read_store()
    skills = [skill for skill in snapshot.skills.values() if grants.of(skill).personal_env]
    return [WantedKeys(skill, grants.of(skill, caller=caller)) for skill in skills]


def set_key(
    records: Records, grants: Grants, caller: Caller, *, skill: Skill | None, name: str, value: str | None
) -> None:
    """Stores the key, or deletes it if `value` is None."""
    if skill is None or name not in grants.of(skill, caller=caller).personal_env:
        raise Error("No skill of yours takes such a key.")
    if value is not None:
        check_key(value)
    records.team_grants.set_key(caller.id, without_ref(skill.origin), name, (value or "").strip())
    records.audit.record_now(caller, "key", skill=skill.id, outcome="set" if value else "deleted", detail=name)


def check_key(value: str) -> None:
    if not value.strip() or "\0" in value or len(value) > _LONGEST_KEY:
        raise Error(f"That cannot be a key: it is empty, holds a NUL, or has more than {_LONGEST_KEY:,} characters.")
