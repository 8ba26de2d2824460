"""Builds the server's parts from `Settings`, and stops them again. Nothing else knows them all."""

import os
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, field, replace
from functools import partial

import anyio
from anyio.abc import TaskGroup
from anyio.to_thread import run_sync

from skill_mcp_server.agents.delegation import Delegator
from skill_mcp_server.catalog.catalog import Catalog
from skill_mcp_server.catalog.snapshot import Snapshot
from skill_mcp_server.config.settings import Settings
from skill_mcp_server.core.listeners import Listeners
from skill_mcp_server.core.names import digest
from skill_mcp_server.core.progress import Progress
from skill_mcp_server.core.right_of_way import RightOfWay
from skill_mcp_server.core.skill import Json
from skill_mcp_server.core.tasks import background_tasks
from skill_mcp_server.execution.background_jobs import BackgroundJobs, stopped
from skill_mcp_server.execution.changes.indexes import Indexes
from skill_mcp_server.execution.chosen_sandbox import ChosenSandbox
from skill_mcp_server.execution.guidance import RunGuide
from skill_mcp_server.execution.page_viewer import PageViewer
from skill_mcp_server.execution.runner import Runner
from skill_mcp_server.execution.workers import Workers
from skill_mcp_server.formats.evaluator import Evaluator
from skill_mcp_server.hooks.dispatch import Hooks
from skill_mcp_server.llm.model import Model
from skill_mcp_server.management.asking import Asking
from skill_mcp_server.management.library.context import LibraryContext, open_catalog
from skill_mcp_server.packages.installer import Installer
from skill_mcp_server.permissions.access import Access
from skill_mcp_server.permissions.caller import Caller
from skill_mcp_server.permissions.denial import Denial
from skill_mcp_server.permissions.grants import Grants
from skill_mcp_server.permissions.protected_paths import ProtectedPaths
from skill_mcp_server.results.page_size import PageSize
from skill_mcp_server.results.result import Result
from skill_mcp_server.router.call import Call, Face
from skill_mcp_server.router.router import Router
from skill_mcp_server.sandbox.network.proxy import Proxies
from skill_mcp_server.search.index import SearchIndex
from skill_mcp_server.state.jobs import Jobs
from skill_mcp_server.state.records import Records
from skill_mcp_server.state.requests import AllowedOnce
from skill_mcp_server.state.transcripts import Transcripts
from skill_mcp_server.state.workspaces import Workspace, callers_folder
from skill_mcp_server.toolbox import Toolbox
from skill_mcp_server.tools.delegating import DelegationTools
from skill_mcp_server.tools.feedback import FeedbackTools
from skill_mcp_server.tools.jobs import JobTools
from skill_mcp_server.tools.library import LibraryTools
from skill_mcp_server.tools.loading import LoadTools
from skill_mcp_server.tools.running import RunTools
from skill_mcp_server.tools.searching import SearchTools, documents_to_search
from skill_mcp_server.tools.upstreams import UpstreamTools
from skill_mcp_server.tools.workflows import WorkflowTools
from skill_mcp_server.tools.workspace import WorkspaceTools
from skill_mcp_server.upstream.gateway import Gateway

_DRAIN_POLL_SECONDS = 0.05


@dataclass(frozen=True, kw_only=True)
class App:
    """Is the running server as a face sees it. `open_app` makes one."""

    settings: Settings
    catalog: Catalog
    grants: Grants
    access: Access
    records: Records
    asking: Asking
    library: LibraryContext
    protected_paths: ProtectedPaths
    jobs: Jobs
    hooks: Hooks
    gateway: Gateway
    index: SearchIndex
    toolbox: Toolbox
    router: Router
    right_of_way: RightOfWay
    on_change: Listeners
    """These are called on the event loop when the skills, the upstreams' tools or the grants have changed."""
    own_ports: set[int]
    """A face adds each port that it listens on, so that the proxy keeps code from it."""
    _calls_in_flight: set[anyio.CancelScope] = field(default_factory=set)

    def skills_for(self, caller: Caller) -> Snapshot:
        """Returns the skills that the caller may see. Every list, read and call starts here."""
        return self.catalog.snapshot.without(self.access.rules.denied_to(caller))

    async def tool_definitions(self, caller: Caller) -> list[Json]:
        return await run_sync(self.toolbox.definitions, self.toolbox.inputs(self.skills_for(caller)))

    async def call(
        self,
        name: str,
        arguments: Json,
        *,
        caller: Caller,
        face: Face,
        progress: Progress | None = None,
        by_user: bool = False,
        wait: bool = False,
    ) -> Result:
        """Calls a tool. With `wait`, slow work never becomes a job."""
        allowed_once = AllowedOnce(self.records.requests, caller, config=self.settings.config)

        def explain(denial: Denial) -> str:
            if face.asks:
                denial = self.asking.ask(denial, caller, allowed_once=allowed_once.taken)
            return self.grants.mask_for(caller)(face.explain(denial))

        call = Call(
            name=name,
            arguments=arguments,
            caller=caller,
            workspace=Workspace.of(caller, self.settings),
            snapshot=self.skills_for(caller),
            progress=progress or Progress(),
            face=replace(face, explain=explain),
            would_ask=lambda denial: face.asks and self.asking.would_ask(denial, caller),
            allowed_once=allowed_once,
            invoke=self.router.invoke,
            may_become_job=not wait,
            by_user=by_user,
        )
        with anyio.CancelScope() as scope:
            self._calls_in_flight.add(scope)
            try:
                return await self.router.answer(call)
            finally:
                self._calls_in_flight.discard(scope)
        return stopped("The server was stopped before this call had finished.", call.progress)

    async def drain(self, seconds: float) -> None:
        """Gives the calls in flight that long to finish, and fails the rest."""
        deadline = anyio.current_time() + seconds
        while self._calls_in_flight:
            for scope in self._calls_in_flight:
                scope.deadline = deadline
            await anyio.sleep(_DRAIN_POLL_SECONDS)


@asynccontextmanager
async def open_app(settings: Settings, *, wait_for_vectors: bool = True) -> AsyncIterator[App]:
    """Scans the sources, and yields an app that is ready for calls.

    A server passes `wait_for_vectors=False`, so that it can search by keywords while it is still embedding.
    """
    cleanup = AsyncExitStack()
    try:
        async with background_tasks() as tasks:
            yield _build(settings, tasks=tasks, cleanup=cleanup, wait_for_vectors=wait_for_vectors)
    finally:
        with anyio.CancelScope(shield=True):
            await cleanup.aclose()


def _build(settings: Settings, *, tasks: TaskGroup, cleanup: AsyncExitStack, wait_for_vectors: bool) -> App:
    """Makes every part, each after those that it uses. `cleanup` closes them in the opposite order."""
    sandbox = ChosenSandbox(settings)  # It comes first, so that it probes while the skills are read.
    catalog = open_catalog(settings)
    cleanup.push_async_callback(run_sync, catalog.close)
    records = Records(settings)
    cleanup.push_async_callback(run_sync, records.close)
    library = LibraryContext.of(settings, catalog, records)
    grants = Grants(settings, os.environ, records.team_grants)
    on_change = Listeners()
    right_of_way = RightOfWay()

    def upstreams_changed() -> None:
        index.refresh()
        on_change.notify()

    gateway = Gateway(settings, catalog_key=catalog.key, tasks=tasks, on_change=upstreams_changed)
    index = SearchIndex(
        settings.cache_dir / "index" / digest(catalog.key, str(settings.upstream)),
        partial(documents_to_search, catalog, gateway),
        model=settings.embeddings,
        wait_for_vectors=wait_for_vectors,
        give_way=right_of_way.give_way,
    )
    cleanup.push_async_callback(run_sync, index.close)
    hooks = Hooks(settings.hooks)
    cleanup.push_async_callback(run_sync, hooks.close)
    evaluator = Evaluator()
    cleanup.push_async_callback(evaluator.aclose)
    jobs = Jobs(settings.state_dir / "jobs")
    page_size = PageSize.of(settings.page_size)

    protected_paths = ProtectedPaths(settings, also_hidden=[callers_folder(settings)] if settings.http else [])
    own_ports: set[int] = set()
    workers = Workers()
    tasks.start_soon(workers.stop_idle_ones)
    indexes = Indexes(ignored=protected_paths.hidden)
    tasks.start_soon(indexes.drop_idle_ones)
    installer = Installer(settings)
    cleanup.push_async_callback(installer.aclose)
    runner = Runner(
        settings,
        protected_paths=protected_paths,
        sandbox=sandbox,
        installer=installer,
        workers=workers,
        indexes=indexes,
        proxies=Proxies(tasks, own_ports),
    )

    # These are the tool families. The fixed tools are listed in the order in which they are added here.
    searching = SearchTools(index=index, gateway=gateway, page_size=page_size, can_add=not settings.read_only)
    loading = LoadTools(
        settings=settings,
        catalog=catalog,
        evaluator=evaluator,
        grants=grants,
        guide=RunGuide(settings, sandbox=sandbox),
        hooks=hooks,
        usage=records.usage,
    )
    running = RunTools(
        settings=settings,
        catalog=catalog,
        evaluator=evaluator,
        grants=grants,
        protected_paths=protected_paths,
        runner=runner,
    )
    workflows = WorkflowTools(catalog=catalog, evaluator=evaluator)
    upstreams = UpstreamTools(gateway=gateway, grants=grants, timeout=settings.timeout)
    delegation = None

    tools = searching.tools() + loading.tools()
    if not settings.read_only:
        tools += running.tools()
        tools += workflows.tools()
        viewer = PageViewer(settings, sandbox=sandbox, installer=installer)
        tools += WorkspaceTools(grants=grants, protected_paths=protected_paths, viewer=viewer).tools()
        tools += JobTools(jobs=jobs).tools()
        if settings.model:
            model = Model()
            cleanup.push_async_callback(model.aclose)
            transcripts = Transcripts(settings.state_dir / "transcripts", grants.mask)
            delegation = DelegationTools(
                delegator=Delegator(model_id=settings.model, model=model, hooks=hooks, transcripts=transcripts),
                catalog=catalog,
                evaluator=evaluator,
                sandbox=sandbox,
                loading=loading,
                workflows=workflows,
                upstreams=upstreams,
                other_tools=tuple(tools),
            )
            tools += delegation.tools()
        tools += LibraryTools(context=library, protected_paths=protected_paths).tools()
        if settings.upstream:
            tools += upstreams.tools()
        if settings.feedback:
            tools += FeedbackTools(usage=records.usage, mask_for=grants.mask_for).tools()

    toolbox = Toolbox(
        settings=settings,
        fixed={tool.name: tool for tool in tools},
        gateway=gateway,
        grants=grants,
        sandbox=sandbox,
        loading=loading,
        workflows=workflows,
        delegation=delegation,
        upstreams=upstreams,
    )
    router = Router(
        resolve=toolbox.resolve,
        evaluator=evaluator,
        hooks=hooks,
        mask_for=grants.mask_for,
        background_jobs=BackgroundJobs(jobs, tasks, grants.mask_for),
        usage=records.usage,
        audit=None if settings.no_stats and not settings.http else records.audit,
        page_size=page_size,
    )
    return App(
        settings=settings,
        catalog=catalog,
        grants=grants,
        access=Access(settings.config),
        records=records,
        asking=Asking(settings, requests=records.requests, grants=grants),
        library=library,
        protected_paths=protected_paths,
        jobs=jobs,
        hooks=hooks,
        gateway=gateway,
        index=index,
        toolbox=toolbox,
        router=router,
        right_of_way=right_of_way,
        on_change=on_change,
        own_ports=own_ports,
    )
