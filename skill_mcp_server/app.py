"""Builds the parts from `Settings`, and starts and stops them. Nothing else knows them all."""

import asyncio
import logging
import os
from collections.abc import AsyncIterator, Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import asynccontextmanager, suppress
from typing import TYPE_CHECKING

import anyio
from anyio.to_thread import run_sync

from skill_mcp_server.agents.delegation import Delegator
from skill_mcp_server.catalog.catalog import Catalog
from skill_mcp_server.catalog.watcher import Watcher
from skill_mcp_server.config.settings import Settings
from skill_mcp_server.core.errors import SettingsError
from skill_mcp_server.core.machine import search_path
from skill_mcp_server.core.names import digest
from skill_mcp_server.core.skill import Json, Problem
from skill_mcp_server.formats.evaluator import Evaluator
from skill_mcp_server.hooks.dispatch import Hooks
from skill_mcp_server.llm.model import Model
from skill_mcp_server.permissions.grants import Grants
from skill_mcp_server.permissions.protected_paths import ProtectedPaths
from skill_mcp_server.results.page_size import PageSize
from skill_mcp_server.results.result import Result
from skill_mcp_server.router.call import Call, Caller, Progress
from skill_mcp_server.router.router import Router
from skill_mcp_server.sandbox.selection import Choice, choose
from skill_mcp_server.search.index import SearchIndex
from skill_mcp_server.state.jobs import Jobs
from skill_mcp_server.state.transcripts import Transcripts
from skill_mcp_server.state.usage import Usage
from skill_mcp_server.state.workspaces import Workspace, callers_folder
from skill_mcp_server.toolbox import Toolbox
from skill_mcp_server.tools.documents import documents
from skill_mcp_server.tools.services import Services
from skill_mcp_server.tools.upstreams import clashes
from skill_mcp_server.upstream.gateway import Gateway

if TYPE_CHECKING:
    from skill_mcp_server.execution.runner import Runner

logger = logging.getLogger(__name__)

# Background work waits for the client's first request, but not for one that never comes.
_WARM_UP_SECONDS = 1
_GRANTS_POLL_SECONDS = 1
_MOST_PROBLEMS_LOGGED = 50


class App:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        # The probe is another process, so it costs the start nothing while this one reads the skills.
        self._sandbox = _in_background(lambda: Choice(None, {}) if settings.read_only else choose(settings.sandbox))
        self.catalog = Catalog(settings)
        self.grants = Grants(settings, os.environ)
        self.grants.refresh()
        self.hooks = Hooks(settings.hooks)
        self.gateway = Gateway(settings, catalog_key=self.catalog.key, path=search_path())
        index_folder = settings.cache_dir / "index" / digest(self.catalog.key, str(settings.upstream))
        self.index = SearchIndex(
            index_folder, lambda: documents(self.catalog, self.gateway.tools), model=settings.embeddings
        )
        self._model = Model()
        own_files = (
            settings.upstream,
            settings.hooks,
            settings.token_file,
            callers_folder(settings) if settings.http else None,
        )
        offers_code = settings.allow_code or not settings.http
        transcripts = Transcripts(settings.state_dir / "transcripts", self.grants.mask)
        self._in_flight: set[anyio.CancelScope] = set()
        self._local_caller = Caller("local", Workspace(settings.workspace, settings.state_dir))
        self.on_change: list[Callable[[], None]] = []
        """Called on the event loop when there is a new snapshot, or the upstreams' tools or the grants have changed."""
        self._services = Services(
            settings=settings,
            catalog=self.catalog,
            index=self.index,
            evaluator=Evaluator(),
            grants=self.grants,
            protected_paths=ProtectedPaths(settings, own_files=filter(None, own_files)),
            usage=Usage(settings.state_dir, enabled=not settings.no_stats),
            hooks=self.hooks,
            gateway=self.gateway,
            delegator=Delegator(settings.model, self._model, self.hooks, transcripts) if settings.model else None,
            jobs=Jobs(settings.state_dir / "jobs"),
            runs_model_code=lambda: offers_code and self._sandbox.result().sandbox is not None,
            runner=self._get_runner,
        )
        self.toolbox = Toolbox(self._services)
        self._runner: Runner | None = None
        self._logged: set[Problem] = set()
        self._clashes: set[str] = set()
        self._observed = self.catalog.snapshot

    @asynccontextmanager
    async def running(self, *, live: bool) -> AsyncIterator[None]:
        """While this is open, calls can be made. A `live` app also follows its sources."""
        services = self._services
        self._loop = asyncio.get_running_loop()
        self._first_request = anyio.Event()
        self.index.wait_for_vectors = not live
        watcher = Watcher(
            self.catalog, mode=self.settings.watch, refresh=self.settings.refresh, on_change=self._changed
        )
        try:
            async with anyio.create_task_group() as self._tasks:
                self._router = Router(
                    self.toolbox.resolve,
                    services.evaluator,
                    self.hooks,
                    self.grants.mask,
                    services.jobs,
                    services.usage,
                    self._tasks,
                    PageSize.of(self.settings.page_size),
                )
                self.gateway.attach(self._tasks)
                self.gateway.on_change = self._upstreams_changed
                if live:
                    self._log_problems()
                    if self.settings.on_conflict == "error":
                        await self._refuse_clashes()
                    self._warn_of_clashes()
                    self.gateway.start()
                    self._tasks.start_soon(self._warm_up, watcher)
                    self._tasks.start_soon(self._follow_grants)
                yield
                self._tasks.cancel_scope.cancel()
        except BaseExceptionGroup as group:
            if len(group.exceptions) == 1:
                raise group.exceptions[0] from None
            raise
        finally:
            with anyio.CancelScope(shield=True):
                await services.evaluator.aclose()
                await self._model.aclose()
                for stop in (
                    watcher.stop,
                    self.hooks.close,
                    services.usage.close,
                    self.index.close,
                    self.catalog.close,
                ):
                    await run_sync(stop)

    async def call(
        self,
        name: str,
        arguments: Json,
        *,
        caller: Caller | None = None,
        progress: Progress | None = None,
        by_user: bool = False,
        wait: bool = False,
    ) -> Result:
        """With `wait`, slow work never becomes a job."""
        progress = progress or Progress()
        call = Call(
            name, arguments, caller or self._local_caller, self.catalog.snapshot, progress, self._router.invoke, by_user
        )
        with anyio.CancelScope() as scope:
            self._in_flight.add(scope)
            try:
                return await self._router.answer(call, may_hand_over=not wait)
            finally:
                self._in_flight.discard(scope)
        ending = "The server was stopped before this call had finished. What it had done by then is not undone."
        return Result(" ".join([ending, *progress.done.values()]), ok=False)

    async def drain(self, seconds: float) -> None:
        """Gives the calls in flight that long to finish, and fails the rest."""
        deadline = anyio.current_time() + seconds
        while self._in_flight:
            for scope in self._in_flight:
                scope.deadline = deadline
            await anyio.sleep(0.05)

    async def tool_definitions(self) -> list[Json]:
        definitions = await run_sync(self.toolbox.definitions, self.toolbox.offer())
        self._first_request.set()
        return definitions

    async def _warm_up(self, watcher: Watcher) -> None:
        with anyio.move_on_after(_WARM_UP_SECONDS):
            await self._first_request.wait()
        await anyio.sleep(0.02)  # Lets the reply to that request go out first.
        watcher.start()
        self.index.refresh()
        await run_sync(self.catalog.save_metadata)
        if self.settings.watch != "off":
            await run_sync(self.catalog.keep_contents, anyio.from_thread.check_cancelled)

    async def _follow_grants(self) -> None:
        """A grant can make the tools' annotations untrue, and hosts have to hear of that before the next call."""
        reaches_out = self.grants.any_reaches_out()
        while True:
            await anyio.sleep(_GRANTS_POLL_SECONDS)
            before, reaches_out = reaches_out, await run_sync(self.grants.any_reaches_out)
            if reaches_out != before:
                for listener in self.on_change:
                    listener()

    def _changed(self) -> None:
        self._log_problems()
        self._warn_of_clashes()
        before, self._observed = self._observed, self.catalog.snapshot
        if before.skills != self._observed.skills:
            self.hooks.observe("catalog_changed", lambda: self._observed.changes_since(before))
        self.index.refresh()
        for listener in self.on_change:
            with suppress(RuntimeError):  # The loop has closed.
                self._loop.call_soon_threadsafe(listener)

    def _log_problems(self) -> None:
        problems = self.catalog.snapshot.problems
        new = sorted(
            (each for each in problems if each.level != "note" and each not in self._logged),
            key=lambda each: each.level,
        )
        self._logged = set(problems)
        for problem in new[:_MOST_PROBLEMS_LOGGED]:
            level = logging.ERROR if problem.level == "error" else logging.WARNING
            logger.log(level, "%s:%d: %s %s", problem.path, problem.line, problem.message, problem.fix)
        if len(new) > _MOST_PROBLEMS_LOGGED:
            logger.warning("And %d more problems, which `list` shows.", len(new) - _MOST_PROBLEMS_LOGGED)

    def _upstreams_changed(self) -> None:
        self._warn_of_clashes()
        self.index.refresh()
        for listener in self.on_change:
            listener()

    def _warn_of_clashes(self) -> None:
        found = set(clashes(self.catalog.snapshot, self.gateway.tools))
        for clash in sorted(found - self._clashes):
            logger.warning("%s --on-conflict is %s.", clash, self.settings.on_conflict)
        self._clashes = found

    async def _refuse_clashes(self) -> None:
        await self.gateway.settled()
        if clash := next(clashes(self.catalog.snapshot, self.gateway.tools), None):
            raise SettingsError(f"{clash} Rename or exclude the skill, or change --on-conflict.")

    async def _get_runner(self) -> "Runner":
        if self._runner is None:
            runner = await run_sync(self._build_runner)
            if self._runner is None:
                self._runner = runner
                self._tasks.start_soon(runner.workers.tend)
        return self._runner

    def _build_runner(self) -> "Runner":
        from skill_mcp_server.execution.runner import Runner

        return Runner(self.settings, self._services.protected_paths, self._sandbox.result().require())


def _in_background(work: Callable[[], Choice]) -> Future[Choice]:
    executor = ThreadPoolExecutor(max_workers=1)
    try:
        return executor.submit(work)
    finally:
        executor.shutdown(wait=False)
