"""What the tools work with. `app` builds it."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from skill_mcp_server.agents.delegation import Delegator
from skill_mcp_server.catalog.catalog import Catalog
from skill_mcp_server.config.settings import Settings
from skill_mcp_server.formats.evaluator import Evaluator
from skill_mcp_server.hooks.dispatch import Hooks
from skill_mcp_server.permissions.grants import Grants, matches
from skill_mcp_server.permissions.protected_paths import ProtectedPaths
from skill_mcp_server.router.call import Call
from skill_mcp_server.search.index import SearchIndex
from skill_mcp_server.state.jobs import Jobs
from skill_mcp_server.state.usage import Usage
from skill_mcp_server.upstream.gateway import Gateway, UpstreamTool

if TYPE_CHECKING:
    from skill_mcp_server.execution.runner import Runner


@dataclass(frozen=True)
class Services:
    settings: Settings
    catalog: Catalog
    index: SearchIndex
    evaluator: Evaluator
    grants: Grants
    protected_paths: ProtectedPaths
    jobs: Jobs
    usage: Usage
    hooks: Hooks
    gateway: Gateway
    delegator: Delegator | None
    runs_model_code: Callable[[], bool]
    """Blocks until the sandbox has proved itself."""
    runner: Callable[[], Awaitable["Runner"]]
    """Raises if no sandbox works."""

    def may_use(self, call: Call, tool: UpstreamTool) -> bool:
        """The host may call any upstream tool, but each skill that led to a call must have been granted it."""
        names = (tool.name, tool.bare_name)
        return all(
            any(matches(name, glob) for glob in self.grants.of(skill).tools for name in names) for skill in call.chain
        )
