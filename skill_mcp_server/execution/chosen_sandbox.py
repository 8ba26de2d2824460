"""Chooses the sandbox in the background while the server starts."""

from concurrent.futures import ThreadPoolExecutor

from anyio.to_thread import run_sync

from skill_mcp_server.config.settings import Settings
from skill_mcp_server.sandbox.policy import Sandbox
from skill_mcp_server.sandbox.selection import Choice, choose


class ChosenSandbox:
    """Starts to probe the sandboxes at once. A probe is another process, so it does not slow the start."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        executor = ThreadPoolExecutor(max_workers=1)
        self._choice = executor.submit(self._choose)
        executor.shutdown(wait=False)

    async def require(self) -> Sandbox:
        """Returns the sandbox, or raises an error that says why none works."""
        choice = self._choice.result() if self._choice.done() else await run_sync(self._choice.result)
        return choice.require()

    def runs_model_code(self) -> bool:
        """Says whether `run_skill_code` is offered. It blocks until the probe has ended."""
        if self._settings.http and not self._settings.allow_code:
            return False
        return self._choice.result().sandbox is not None

    def _choose(self) -> Choice:
        if self._settings.read_only:
            return Choice(sandbox=None, failures={})
        return choose(self._settings.sandbox)
