"""Chooses the sandbox in the background while the server starts."""

import threading
from concurrent.futures import ThreadPoolExecutor

from anyio.to_thread import run_sync

from skill_mcp_server.config.settings import Settings
from skill_mcp_server.sandbox.selection import Choice, choose


class ChosenSandbox:
    """Starts to probe the sandboxes at once. A probe is another process, so it does not slow the start."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._later_choice: Choice | None = None
        self._probing = threading.Lock()
        executor = ThreadPoolExecutor(max_workers=1)
        self._first_choice = executor.submit(self._choose)
        executor.shutdown(wait=False)

    @property
    def is_missing(self) -> bool:
        """Whether the probe has ended, and found none that works."""
        return self._first_choice.done() and self.latest_choice().sandbox is None

    async def choice(self) -> Choice:
        """Returns the sandbox for a run, or why none works."""
        if self._first_choice.done() and not self.is_missing:
            return self.latest_choice()
        return await run_sync(self.probe_if_missing)

    def probe_if_missing(self) -> Choice:
        """Probes again if none has worked so far, because the cause, such as a full disk, may have passed."""
        before = self.latest_choice()
        with self._probing:
            # Calls that waited for one probe share its outcome.
            if before.sandbox is None and self.latest_choice() is before:
                self._later_choice = self._choose()
        return self.latest_choice()

    def runs_model_code(self, *, is_missing: bool = False) -> bool:
        """Says whether `run_skill_code` is offered. It may block until the probe has ended.

        With `is_missing`, it answers for a time at which no sandbox worked.
        """
        settings = self._settings
        if settings.read_only or (settings.http and not settings.allow_code):
            return False
        if not settings.http and not settings.no_ask:
            return True  # Where no sandbox works, the user is asked.
        return not is_missing and self.latest_choice().sandbox is not None

    def latest_choice(self) -> Choice:
        """Returns what the last probe found. It blocks until the first has ended."""
        return self._later_choice or self._first_choice.result()

    def _choose(self) -> Choice:
        if self._settings.read_only:
            return Choice(sandbox=None, failures={})
        return choose(self._settings.sandbox)
