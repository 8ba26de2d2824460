"""Keeps a serving app in step with its sources, its upstreams and its grants, and its cache within bounds.

A one-off command needs none of this.
"""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from functools import partial

import anyio
from anyio.to_thread import run_sync

from skill_mcp_server.app import App
from skill_mcp_server.catalog.watcher import Watcher
from skill_mcp_server.core.errors import SettingsError
from skill_mcp_server.core.full_disk import MAKE_ROOM
from skill_mcp_server.core.skill import Problem
from skill_mcp_server.core.tasks import background_tasks
from skill_mcp_server.management.trimming import CacheTrimmer
from skill_mcp_server.permissions.access import Rules

logger = logging.getLogger(__name__)

# Background work waits for the client's first list of tools, but not for one that is never asked for.
_LONGEST_WAIT_FOR_CLIENT_SECONDS = 1
_REPLY_SECONDS = 0.02
_GRANTS_POLL_SECONDS = 1
_CATALOG_RETRY_SECONDS = 5
_MOST_PROBLEMS_LOGGED = 50
_FIRST_RETRY_SECONDS = 1.0
_LONGEST_RETRY_SECONDS = 60.0
_FIRST_TRIM_SECONDS = 5.0
_TRIM_EVERY_SECONDS = 3600


@asynccontextmanager
async def keeping_up(app: App, *, tools_listed: anyio.Event) -> AsyncIterator[None]:
    """Follows changes while the block lasts. Work that would slow the start waits for `tools_listed`."""
    upkeep = _Upkeep(app)
    upkeep.log_new_problems()
    if app.settings.on_conflict == "error":
        await _refuse_clashes(app)
    upkeep.log_new_clashes()
    app.on_change.add(upkeep.log_new_clashes)
    app.gateway.start()

    app.catalog.on_refresh = upkeep.reloaded
    watcher = Watcher(
        app.catalog,
        mode=app.settings.watch,
        refresh=app.settings.refresh,
        on_change=upkeep.reloaded,
        on_fetched=_after_fetching(app),
    )
    try:
        async with background_tasks() as tasks:
            tasks.start_soon(_warm_up, app, watcher, tools_listed)
            tasks.start_soon(_follow_grants, app)
            tasks.start_soon(_retry_catalog_writes, app)
            tasks.start_soon(_retry_sandbox, app)
            tasks.start_soon(_retry_sources, app, upkeep)
            tasks.start_soon(_trim_cache, app)
            yield
    finally:
        with anyio.CancelScope(shield=True):
            await run_sync(watcher.stop)


class _Upkeep:
    """Remembers what it has seen, so that only what is new is passed on."""

    def __init__(self, app: App) -> None:
        self._app = app
        self._loop = asyncio.get_running_loop()
        self._snapshot = app.catalog.snapshot
        self._problems: set[Problem] = set()
        self._clashes: set[str] = set()

    def reloaded(self) -> None:
        """Passes a new snapshot on. The watcher calls this in its own thread."""
        self.log_new_problems()
        before, now = self._snapshot, self._app.catalog.snapshot
        self._snapshot = now
        if before.skills != now.skills:
            self._app.hooks.observe("catalog_changed", lambda: now.changes_since(before))
        self._app.index.refresh()
        with suppress(RuntimeError):  # The loop has closed.
            self._loop.call_soon_threadsafe(self._app.on_change.notify)

    def log_new_problems(self) -> None:
        problems = self._app.catalog.snapshot.problems
        unseen = [problem for problem in problems if problem not in self._problems]
        self._problems = set(problems)
        errors = [problem for problem in unseen if problem.level == "error"]
        warnings = [problem for problem in unseen if problem.level == "warning"]

        new = errors + warnings
        for problem in new[:_MOST_PROBLEMS_LOGGED]:
            level = logging.ERROR if problem.level == "error" else logging.WARNING
            logger.log(level, "%s:%d: %s %s", problem.path, problem.line, problem.message, problem.fix)
        if len(new) > _MOST_PROBLEMS_LOGGED:
            logger.warning("And %d more problems, which `list` shows.", len(new) - _MOST_PROBLEMS_LOGGED)

    def log_new_clashes(self) -> None:
        clashes = set(self._app.toolbox.clashes(self._app.catalog.snapshot))
        for clash in sorted(clashes - self._clashes):
            logger.warning("%s --on-conflict is %s.", clash, self._app.settings.on_conflict)
        self._clashes = clashes


def _after_fetching(app: App) -> Callable[[], None]:
    if not app.settings.review:
        return lambda: None
    # Importing this takes 30 ms.
    from skill_mcp_server.management.library.reviewing import Reviewer  # noqa: PLC0415

    return Reviewer(app.library).compare


async def _refuse_clashes(app: App) -> None:
    await app.gateway.settled()
    clash = next(app.toolbox.clashes(app.catalog.snapshot), None)
    if clash:
        raise SettingsError(f"{clash} Rename or exclude the skill, or change --on-conflict.")


async def _warm_up(app: App, watcher: Watcher, tools_listed: anyio.Event) -> None:
    with anyio.move_on_after(_LONGEST_WAIT_FOR_CLIENT_SECONDS):
        await tools_listed.wait()
    await anyio.sleep(_REPLY_SECONDS)  # The reply to that request goes out first.
    watcher.start()
    app.index.refresh()
    await run_sync(app.catalog.save_metadata)
    if app.settings.watch != "off":
        # Indexing reads the same files, and two busy threads would slow every call more than one does.
        await run_sync(app.index.wait_for_keywords, abandon_on_cancel=True)
        await run_sync(app.catalog.keep_contents, partial(_between_steps, app))


def _between_steps(app: App) -> None:
    anyio.from_thread.check_cancelled()
    app.right_of_way.give_way()


async def _retry_catalog_writes(app: App) -> None:
    while True:
        await anyio.sleep(_CATALOG_RETRY_SECONDS)
        await run_sync(app.catalog.retry_writes, anyio.from_thread.check_cancelled)


async def _follow_grants(app: App) -> None:
    """Tells hosts when `[access]` changes, or a grant opens or closes the network, which tools' annotations say."""

    def look() -> tuple[bool, Rules]:
        app.grants.read_store()
        return app.grants.any_reaches_out(), app.access.rules

    reached_out, rules = app.grants.any_reaches_out(), app.access.rules
    _warn_of_idle_rules(app, rules)
    while True:
        await anyio.sleep(_GRANTS_POLL_SECONDS)
        reaches_out, new_rules = await run_sync(look, abandon_on_cancel=True)
        if new_rules is not rules and app.settings.http:
            logger.info("The [access] rules have changed.")
            _warn_of_idle_rules(app, new_rules)
        if (reaches_out, new_rules) != (reached_out, rules):
            app.on_change.notify()
        reached_out, rules = reaches_out, new_rules


def _warn_of_idle_rules(app: App, rules: Rules) -> None:
    if app.settings.http:
        for glob in rules.idle_globs(app.catalog.snapshot.skills):
            logger.warning("The [access] rule for %s matches no skill now. `list` shows the ids.", glob)


async def _retry_sandbox(app: App) -> None:
    """Probes until a sandbox works, and then tells hosts, because `run_skill_code` is listed only with one."""
    sandbox = app.toolbox.sandbox
    choice = await run_sync(sandbox.latest_choice, abandon_on_cancel=True)
    if choice.sandbox or app.settings.read_only:
        return
    app.on_change.notify()  # The list of tools may last have been looked at before the probe had ended.
    pause = _FIRST_RETRY_SECONDS
    while choice.sandbox is None:
        await anyio.sleep(pause)
        choice = await run_sync(sandbox.probe_if_missing, abandon_on_cancel=True)
        pause = min(2 * pause, _LONGEST_RETRY_SECONDS)
    app.on_change.notify()


async def _retry_sources(app: App, upkeep: _Upkeep) -> None:
    """Scans again while a full disk keeps an archive or a checkout out of the cache. No event says that it has room."""

    def rescan() -> None:
        if app.catalog.reload(changed=set()):
            upkeep.reloaded()

    pause = _FIRST_RETRY_SECONDS
    while True:
        await anyio.sleep(pause)
        if any(problem.fix == MAKE_ROOM for problem in app.catalog.snapshot.problems):
            await run_sync(rescan, abandon_on_cancel=True)
            pause = min(2 * pause, _LONGEST_RETRY_SECONDS)
        else:
            pause = _FIRST_RETRY_SECONDS


async def _trim_cache(app: App) -> None:
    await anyio.sleep(_FIRST_TRIM_SECONDS)
    trimmer = CacheTrimmer(app.settings, catalog=app.catalog, index=app.index)
    while True:
        await run_sync(trimmer.trim, anyio.from_thread.check_cancelled)
        await run_sync(app.records.requests.drop_expired)
        await run_sync(app.library.proposals.drop_expired)
        await anyio.sleep(_TRIM_EVERY_SECONDS)
