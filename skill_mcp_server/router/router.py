"""Resolves a call's name, validates its arguments, runs the hooks and the tool, and records what came of it."""

import copy
import logging
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from functools import partial

from anyio.abc import TaskGroup
from anyio.to_thread import run_sync

from skill_mcp_server.core import limits
from skill_mcp_server.core.errors import Error, UnknownToolError, reason
from skill_mcp_server.core.skill import Json, Skill
from skill_mcp_server.formats.evaluator import Evaluator
from skill_mcp_server.hooks.dispatch import Hooks
from skill_mcp_server.hooks.events import ToolCall, ToolOutcome
from skill_mcp_server.results.page_size import PageSize
from skill_mcp_server.results.result import Result
from skill_mcp_server.router import telemetry
from skill_mcp_server.router.arguments import validated
from skill_mcp_server.router.background_jobs import BackgroundJob
from skill_mcp_server.router.call import Call, Tool
from skill_mcp_server.router.presentation import may_write_files, present
from skill_mcp_server.state.jobs import Jobs
from skill_mcp_server.state.usage import Usage, Use

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Router:
    resolve: Callable[[Call], Awaitable[Tool]]
    evaluator: Evaluator
    hooks: Hooks
    mask: Callable[[str], str]
    jobs: Jobs
    usage: Usage
    tasks: TaskGroup
    page_size: PageSize

    async def answer(self, call: Call, *, may_hand_over: bool = True) -> Result:
        """The presented result of a call from outside. Only `UnknownToolError` is raised."""
        try:
            tool = await self._resolved(call)
            work = partial(self._presented, tool, call)
            return await (
                BackgroundJob(call, self.jobs, self.tasks).run(work) if tool.slow and may_hand_over else work()
            )
        except UnknownToolError:
            raise
        except Exception as error:
            return present(_failure(error), call.caller.workspace, self.page_size)

    async def invoke(self, call: Call) -> Result:
        """The result of a nested call, as a value. It never becomes a job."""
        try:
            tool = await self._resolved(call)
        except Exception as error:
            return _failure(error)
        return await self._run(tool, call)

    async def _resolved(self, call: Call) -> Tool:
        try:
            return await self.resolve(call)
        except Error:
            logger.info("call %s -> no route", call.name[:100])
            raise

    async def _presented(self, tool: Tool, call: Call) -> Result:
        result = await self._run(tool, call)
        # A prompt cannot be read on by offset, and hosts do not cut it.
        page_size = PageSize.of(limits.RESULT_BYTES) if call.by_user else self.page_size
        if may_write_files(result, page_size):
            return await run_sync(present, result, call.caller.workspace, page_size)
        return present(result, call.caller.workspace, page_size)

    async def _run(self, tool: Tool, call: Call) -> Result:
        began, outcome = time.perf_counter(), "cancelled"
        result = Result("The call was cancelled.", ok=False)
        with telemetry.span_for(tool) as span:
            try:
                approved = False
                try:
                    call, approved = replace(call, arguments=await self._approved(tool, call)), True
                    result = self._masked(await tool.handler(call))
                except Exception as error:
                    result = self._masked(_failure(error))
                outcome = "ok" if result.ok else "failed" if approved else "refused"
            finally:
                seconds, skill = time.perf_counter() - began, _skill_of(tool, call, call.arguments)
                telemetry.report(span, tool, call, skill, outcome, seconds)
                self.usage.record(Use(tool.name, tool.route, outcome, seconds, tool.read_only, skill))
                self.hooks.observe(
                    "after_tool_call",
                    lambda: ToolOutcome(_event(tool, call, call.arguments), result.ok, result.text, seconds),
                )
        return _flagged_if_stale(result, skill)

    async def _approved(self, tool: Tool, call: Call) -> Json:
        """The arguments, valid both before the hooks and after."""
        arguments = await self._validated(tool, call.arguments)
        if not self.hooks.has("before_tool_call"):
            return arguments
        event = await self.hooks.modify("before_tool_call", _event(tool, call, arguments))
        return arguments if event.arguments == arguments else await self._validated(tool, event.arguments)

    async def _validated(self, tool: Tool, arguments: Json) -> Json:
        return await validated(
            tool.schema, arguments, subject=tool.name, evaluator=self.evaluator, foreign=tool.route == "upstream"
        )

    def _masked(self, result: Result) -> Result:
        text, log, notes = self.mask(result.text), self.mask(result.log), tuple(map(self.mask, result.notes))
        if (text, log, notes) == (result.text, result.log, result.notes):
            return result
        if text != result.text:
            result = replace(result, data=None, structured=None)
        return replace(result, text=text, log=log, notes=notes)


def _skill_of(tool: Tool, call: Call, arguments: Json) -> Skill | None:
    named = arguments.get("skill") if tool.route == "fixed" else None
    return call.snapshot.lookup(named, near=call.calling_skill) if isinstance(named, str) else tool.skill


def _flagged_if_stale(result: Result, skill: Skill | None) -> Result:
    if not (skill and skill.stale):
        return result
    note = f"This is the last good version of the skill, because its latest edit is broken. {skill.stale}"
    return replace(result, notes=(*result.notes, note))


def _event(tool: Tool, call: Call, arguments: Json) -> ToolCall:
    skill, calling = _skill_of(tool, call, arguments), call.calling_skill
    ids = (skill.id if skill else None), (calling.id if calling else None)
    return ToolCall(tool.name, copy.deepcopy(arguments), tool.route, call.caller.id, *ids)


def _failure(error: Exception) -> Result:
    if isinstance(error, Error):
        return Result(str(error), ok=False)
    if isinstance(error, OSError):
        return Result(
            f"The system refused: {reason(error)}{f' ({error.filename})' if error.filename else ''}.", ok=False
        )
    logger.error("A call failed unexpectedly", exc_info=error)
    return Result(f"The server failed unexpectedly ({type(error).__name__}: {error}). This is a bug in it.", ok=False)
