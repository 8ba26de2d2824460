"""A call, and a tool that can answer one."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field, replace
from enum import Enum, auto

from skill_mcp_server.catalog.snapshot import Snapshot
from skill_mcp_server.core import limits
from skill_mcp_server.core.errors import Error
from skill_mcp_server.core.skill import Json, Skill
from skill_mcp_server.hooks.events import Route
from skill_mcp_server.results.result import Result
from skill_mcp_server.state.workspaces import Workspace


@dataclass(frozen=True)
class Caller:
    id: str
    workspace: Workspace

    @property
    def remote(self) -> bool:
        """They cannot open the server's paths."""
        return self.workspace.make_link is not None


class Progress:
    """What a call is doing now. RunPlan it never waits for a client."""

    def __init__(self) -> None:
        self.status = "Working"
        self.done: dict[str, str] = {}
        """What each unfinished workflow or delegation has done so far, for whoever stops it."""
        self.relay: Callable[[float, float | None, str | None], Awaitable[None]] | None = None
        """Passes an upstream's own progress on, if the client asked for progress."""

    def __call__(self, status: str) -> None:
        self.status = status


@dataclass
class Spent:
    """Shared by a call and all that are nested in it, so that nesting multiplies no limit."""

    steps: int = 0
    tokens: int = 0


@dataclass(frozen=True)
class Call:
    name: str
    arguments: Json
    caller: Caller
    snapshot: Snapshot
    progress: Progress
    invoke: Callable[["Call"], Awaitable[Result]]
    by_user: bool = False
    """A person chose it as a prompt; no model did."""
    chain: tuple[Skill, ...] = ()
    """The workflows and delegated skills that led to it, outermost first."""
    spent: Spent = field(default_factory=Spent)

    @property
    def calling_skill(self) -> Skill | None:
        return self.chain[-1] if self.chain else None

    def skill(self) -> Skill:
        """The skill that the `skill` argument names."""
        return self.snapshot.find(self.arguments["skill"], by_user=self.by_user, near=self.calling_skill)

    async def nested(self, name: str, arguments: Json, *, by: Skill | None = None) -> Result:
        return await self.invoke(
            replace(self, name=name, arguments=arguments, chain=(*self.chain, by) if by else self.chain)
        )

    def check_nesting(self, skill: Skill) -> None:
        if len(self.chain) >= limits.NESTING:
            path = " > ".join(each.id for each in (*self.chain, skill))
            raise Error(f"Workflows and delegations nest at most {limits.NESTING} deep, and this is {path}.")


class Effect(Enum):
    """The most that a call of a tool can do."""

    READS = auto()
    KEEPS_RECORDS = auto()
    """It changes only what the server keeps about its own work."""
    CHANGES_FILES = auto()
    RUNS_CODE = auto()
    UNKNOWN = auto()
    """Another server carries it out."""


@dataclass(frozen=True)
class Tool:
    name: str
    description: str
    schema: Json
    handler: Callable[[Call], Awaitable[Result]]
    effect: Effect
    slow: bool = False
    """It may become a job."""
    always_load: bool = False
    """A host that defers tools should still show this one."""
    route: Route = "fixed"
    skill: Skill | None = None
    annotations: Json = field(default_factory=dict)
    """An upstream's own hints about its tool."""

    @property
    def read_only(self) -> bool:
        return self.effect is Effect.READS
