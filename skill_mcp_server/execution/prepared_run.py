"""Holds a run that is ready to start."""

from typing import NamedTuple

from skill_mcp_server.execution.plan import RunPlan
from skill_mcp_server.execution.run_service import RunService
from skill_mcp_server.sandbox.network.proxy import Proxy


class PreparedRun(NamedTuple):
    """Is a plan with the parts of the server that its process talks to. Close it when the process has ended."""

    plan: RunPlan
    proxy: Proxy
    service: RunService

    def close(self) -> None:
        self.proxy.close()
