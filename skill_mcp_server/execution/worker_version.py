"""Decides whether a warm worker can take a call."""

from collections.abc import Hashable
from typing import NamedTuple, Self

from skill_mcp_server.core import limits
from skill_mcp_server.core.files import Stamp, inode_of, stamp
from skill_mcp_server.execution.changes.run_changes import RunChanges
from skill_mcp_server.execution.context import RunContext
from skill_mcp_server.execution.protection import names_in
from skill_mcp_server.packages.ecosystem import Environment
from skill_mcp_server.packages.skill_code import SkillCode
from skill_mcp_server.permissions.grant import Grant


class WorkerVersion(NamedTuple):
    """Holds what a worker keeps from its start. If any of it changes, the next call needs a new worker."""

    skill_digest: str
    code: SkillCode
    grant: Grant
    folder_inodes: tuple[int | None, ...]
    environments: list[Environment]
    environment_stamps: list[Stamp | None]
    protection: Hashable
    named_projects: set[str]
    server_ports: tuple[int, ...]

    @classmethod
    def of(
        cls,
        context: RunContext,
        *,
        environments: list[Environment],
        record: RunChanges,
        mentions: str,
        server_ports: tuple[int, ...],
    ) -> Self:
        projects = record.project_names()
        return cls(
            skill_digest=context.skill.digest,
            code=context.code,
            grant=context.grant,
            folder_inodes=tuple(map(inode_of, context.writable_folders)),
            environments=environments,
            environment_stamps=_stamps_of(environments),
            protection=record.protection_version,
            named_projects=names_in(mentions, projects) if len(projects) > limits.PROJECTS_IN_DETAIL else set(),
            server_ports=server_ports,
        )

    def has_environments_for(self, context: RunContext) -> bool:
        """Says whether the run needs the same packages, and those have not been deleted or rebuilt."""
        is_same_code = (self.skill_digest, self.code, self.grant) == (context.skill.digest, context.code, context.grant)
        return is_same_code and self.environment_stamps == _stamps_of(self.environments)


def _stamps_of(environments: list[Environment]) -> list[Stamp | None]:
    return [stamp(environment.programs) for environment in environments]
