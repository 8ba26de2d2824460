"""What the tools work with. `app` builds it."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from skill_mcp_server.catalog.library import Library
from skill_mcp_server.core.fence import Fence
from skill_mcp_server.core.grants import Grants
from skill_mcp_server.core.settings import Settings
from skill_mcp_server.formats.evaluator import Evaluator
from skill_mcp_server.search.index import SearchIndex
from skill_mcp_server.state.jobs import Jobs

if TYPE_CHECKING:
    from skill_mcp_server.runtime.runner import Runner


@dataclass(frozen=True)
class Services:
    settings: Settings
    library: Library
    index: SearchIndex
    evaluator: Evaluator
    grants: Grants
    fence: Fence
    jobs: Jobs
    runs_model_code: Callable[[], bool]
    """Blocks until the sandbox has proved itself."""
    runner: Callable[[], Awaitable["Runner"]]
    """Raises if no sandbox works."""
