"""Defines a call, and a tool that can answer one."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum, auto

from skill_mcp_server.catalog.snapshot import Snapshot
from skill_mcp_server.core import limits
from skill_mcp_server.core.errors import Error
from skill_mcp_server.core.progress import Progress
from skill_mcp_server.core.skill import Json, Skill
from skill_mcp_server.hooks.events import Route
from skill_mcp_server.permissions.caller import Caller
from skill_mcp_server.permissions.denial import Denial, Explain
from skill_mcp_server.permissions.requests import Request
from skill_mcp_server.permissions.skill_tables import Grantee
from skill_mcp_server.results.result import Result
from skill_mcp_server.state.proposals import Proposal
from skill_mcp_server.state.requests import AllowedOnce
from skill_mcp_server.state.workspaces import Workspace

Handler = Callable[["Call"], Awaitable[Result]]


@dataclass
class Spent:
    """Counts what a call and all that are nested in it have used, so that nesting multiplies no limit."""

    steps: int = 0
    tokens: int = 0


@dataclass
class Trace:
    """Collects what a tool learns about one call that the audit log needs."""

    script: str = ""
    withheld: str = ""
    """The upstream tool that was asked for, if it exists but is not for this caller."""
    missing_keys: Sequence[str] = ()
    """The personal keys that the caller has yet to set."""


@dataclass(frozen=True, kw_only=True)
class Face:
    """Says how the face that takes a call reaches the person behind it."""

    explain: Explain
    asks: bool = False
    """A denial becomes a request before it is explained."""
    console_link: Callable[[str], str | None] = lambda page: None
    """Returns the address of a page of the console, if there is one."""
    proposed: Callable[[Proposal], None] = lambda proposal: None
    """Is told of a change to the library that waits for the person."""


@dataclass(frozen=True, kw_only=True)
class Call:
    """Holds one use of a tool: what was asked, by whom, and which skills there were at the time."""

    name: str
    arguments: Json
    caller: Caller
    workspace: Workspace
    snapshot: Snapshot
    """The skills that the caller may see."""
    progress: Progress
    face: Face
    would_ask: Callable[[Denial], bool]
    """Says whether a person would be asked about a denial, and so whether to wait for them before running."""
    allowed_once: AllowedOnce
    invoke: Handler
    """Sends a nested call through the router."""
    may_become_job: bool = False
    """Whoever called can collect a result later."""
    by_user: bool = False
    """A person chose it as a prompt; no model did."""
    chain: tuple[Skill, ...] = ()
    """The workflows and delegated skills that led to it, outermost first."""
    spent: Spent = field(default_factory=Spent)
    trace: Trace = field(default_factory=Trace)

    @property
    def calling_skill(self) -> Skill | None:
        return self.chain[-1] if self.chain else None

    @property
    def is_workflow_step(self) -> bool:
        """Says whether the result goes to a workflow, which takes it as a value and cannot read on by offset."""
        return self.calling_skill is not None and self.calling_skill.meta.kind == "workflow"

    def skill(self) -> Skill:
        """Returns the skill that the `skill` argument names."""
        return self.snapshot.find(self.arguments["skill"], by_user=self.by_user, near=self.calling_skill)

    def take_allowed_once(self, *skills: Skill) -> list[Request]:
        """Uses up what was allowed for the next call of these skills, or of those that led to this call."""
        return self.allowed_once.take([Grantee.of(skill) for skill in (*self.chain, *skills)])

    def made_by(self, skill: Skill) -> "Call":
        """Returns this call as `skill` would make it, and so with no more rights than that skill has."""
        return replace(self, chain=(*self.chain, skill))

    async def nested(self, name: str, arguments: Json) -> Result:
        """Calls another tool for the same caller."""
        return await self.invoke(replace(self, name=name, arguments=arguments, may_become_job=False, trace=Trace()))

    def check_nesting(self, skill: Skill) -> None:
        """Raises an error if `skill` may not start calls of its own."""
        if len(self.chain) >= limits.NESTING:
            path = " > ".join(each.id for each in (*self.chain, skill))
            raise Error(f"Workflows and delegations nest at most {limits.NESTING} deep, and this is {path}.")


class Effect(Enum):
    """Names the most that a call of a tool can do."""

    READS = auto()
    KEEPS_RECORDS = auto()
    """It changes only what the server keeps about its own work."""
    FETCHES = auto()
    """It downloads, and adds to what there is."""
    CHANGES_FILES = auto()
    RUNS_CODE = auto()
    UNKNOWN = auto()
    """Another server carries it out."""


@dataclass(frozen=True, kw_only=True)
class Tool:
    """Describes a tool to the model, and holds the function that answers its calls."""

    name: str
    description: str
    schema: Json
    handler: Handler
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
