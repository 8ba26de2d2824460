"""A call, and a tool that can answer one."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from skill_mcp_server.catalog.snapshot import Snapshot
from skill_mcp_server.core.result import Result
from skill_mcp_server.core.skill import Json, Skill
from skill_mcp_server.state.workspaces import Workspace


@dataclass(frozen=True)
class Caller:
    id: str
    workspace: Workspace


class Progress:
    """What a call is doing now. Setting it never waits for a client."""

    def __init__(self, status: str = "Working") -> None:
        self.status = status

    def __call__(self, status: str) -> None:
        self.status = status


@dataclass(frozen=True)
class Call:
    name: str
    arguments: Json
    caller: Caller
    snapshot: Snapshot
    progress: Progress
    by_user: bool = False
    """A person chose it as a prompt; no model did."""

    def skill(self) -> Skill:
        """The skill that the `skill` argument names."""
        return self.snapshot.find(self.arguments["skill"], by_user=self.by_user)


@dataclass(frozen=True)
class Tool:
    name: str
    description: str
    schema: Json
    handler: Callable[[Call], Awaitable[Result]]
    read_only: bool = False
    slow: bool = False
    """It reports progress, and may become a job."""
    always_load: bool = False
    """A host that defers tools should still show this one."""
