"""Resolves a call's name, validates its arguments, runs the hooks and the tool, and records what came of it."""

import copy
import logging
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from functools import partial

from anyio.to_thread import run_sync

from skill_mcp_server.core import limits
from skill_mcp_server.core.errors import Error, UnknownToolError, reason
from skill_mcp_server.core.skill import Json, Skill
from skill_mcp_server.core.text import encodable, fit, shorten
from skill_mcp_server.execution.background_jobs import BackgroundJobs, still_running
from skill_mcp_server.formats.evaluator import Evaluator
from skill_mcp_server.hooks.dispatch import Hooks
from skill_mcp_server.hooks.events import ToolCall, ToolOutcome
from skill_mcp_server.permissions.caller import Caller
from skill_mcp_server.permissions.denial import Denial, DeniedError
from skill_mcp_server.permissions.masking import Mask
from skill_mcp_server.results.page_size import PageSize
from skill_mcp_server.results.result import Result
from skill_mcp_server.router import telemetry
from skill_mcp_server.router.arguments import check_depth, validated
from skill_mcp_server.router.auditing import record_call, record_unrouted
from skill_mcp_server.router.call import Call, Tool
from skill_mcp_server.router.presentation import may_write_files, present
from skill_mcp_server.state.audit import Audit
from skill_mcp_server.state.usage import Usage, Use

logger = logging.getLogger(__name__)

_CAUSE_CHARS = 300


@dataclass(frozen=True, kw_only=True)
class Router:
    """Takes every call, whether a host, a workflow or a sub-agent makes it, through the same steps."""

    resolve: Callable[[Call], Awaitable[Tool]]
    evaluator: Evaluator
    hooks: Hooks
    mask_for: Callable[[Caller], Mask]
    background_jobs: BackgroundJobs
    usage: Usage
    audit: Audit | None
    page_size: PageSize

    async def answer(self, call: Call) -> Result:
        """Returns the presented result of a call from outside. It raises only `UnknownToolError`."""
        try:
            tool = await self._find_tool(call)
            work = partial(self._run_and_present, tool, call)
            if not (tool.slow and call.may_become_job):
                return await work()
            outcome = await self.background_jobs.run(work, caller=call.caller, progress=call.progress)
            if isinstance(outcome, Result):
                return outcome
            return await run_sync(lambda: present(still_running(outcome), call, self.page_size))
        except UnknownToolError:
            raise
        except Exception as error:
            return self._last_resort(error, call)

    async def invoke(self, call: Call) -> Result:
        """Returns the result of a nested call, as a value. It never becomes a job."""
        try:
            return await self._run(await self._find_tool(call), call)
        except Exception as error:
            return self._masked(_failure(error), call)

    async def _find_tool(self, call: Call) -> Tool:
        try:
            check_depth(call.arguments)
            return await self.resolve(call)
        except Error:
            telemetry.report_unrouted(call)
            if self.audit:
                record_unrouted(self.audit, call)
            raise

    async def _run_and_present(self, tool: Tool, call: Call) -> Result:
        """Raises nothing, because as a job it runs in the server's own task group, which an exception would end."""
        # A prompt cannot be read on by offset, and hosts do not cut it.
        page_size = PageSize.of(limits.RESULT_BYTES) if call.by_user else self.page_size
        try:
            result = await self._run(tool, call)
            if may_write_files(result, page_size):
                return await run_sync(present, result, call, page_size)
            return present(result, call, page_size)
        except Exception as error:
            return self._last_resort(error, call)

    def _last_resort(self, error: Exception, call: Call) -> Result:
        """Returns a failure that needs no presenting."""
        return Result(encodable(fit(self.mask_for(call.caller)(_failure(error).text), self.page_size.size)), ok=False)

    async def _run(self, tool: Tool, call: Call) -> Result:
        started_at = time.perf_counter()
        # These two stand if the call is cancelled.
        result, outcome = Result("The call was cancelled.", ok=False), "cancelled"
        with telemetry.span_for(tool) as span:
            try:
                call = replace(call, arguments=await self._approved_arguments(tool, call))
            except Exception as error:
                result, outcome = self._masked(_failure(error), call), "refused"
            else:
                result = self._masked(await _result_of(tool, call), call)
                outcome = "ok" if result.ok else "failed"
            finally:
                use = Use(
                    tool=tool.name,
                    route=tool.route,
                    outcome=outcome,
                    seconds=time.perf_counter() - started_at,
                    only_reads=tool.read_only,
                    skill=_skill_of(tool, call),
                    message="" if result.ok else _cause_of(result),
                )
                telemetry.report(span, call, use)
                self.usage.record(use)
                if self.audit:
                    record_call(self.audit, call, use, result)
                self.hooks.observe(
                    "after_tool_call",
                    lambda: ToolOutcome(call=_event(tool, call), ok=result.ok, text=result.text, seconds=use.seconds),
                )
        return _flagged_if_stale(result, use.skill, call.caller)

    async def _approved_arguments(self, tool: Tool, call: Call) -> Json:
        """Returns the arguments as the hooks leave them. They are valid both before the hooks and after."""
        arguments = await self._validated(tool, call.arguments)
        if not self.hooks.has("before_tool_call"):
            return arguments
        event = await self.hooks.modify("before_tool_call", _event(tool, replace(call, arguments=arguments)))
        if event.arguments == arguments:
            return arguments
        return await self._validated(tool, event.arguments)

    async def _validated(self, tool: Tool, arguments: Json) -> Json:
        return await validated(
            tool.schema, arguments, subject=tool.name, evaluator=self.evaluator, foreign=tool.route == "upstream"
        )

    def _masked(self, result: Result, call: Call) -> Result:
        mask = self.mask_for(call.caller)
        return replace(
            result,
            text=mask(result.text),
            log=mask(result.log),
            notes=tuple(map(mask, result.notes)),
            denials=tuple(_masked_denial(denial, mask) for denial in result.denials),
            files=tuple(file._replace(path=mask(file.path)) for file in result.files),
            data=mask.in_data(result.data),
            structured=mask.in_data(result.structured),
            blocks=tuple(_masked_block(block, mask) for block in result.blocks),
        )


async def _result_of(tool: Tool, call: Call) -> Result:
    try:
        return await tool.handler(call)
    except Exception as error:
        return _failure(error)


def _masked_denial(denial: Denial, mask: Mask) -> Denial:
    return replace(denial, evidence=mask(denial.evidence), reason=mask(denial.reason))


def _masked_block(block: Json, mask: Mask) -> Json:
    """Masks all of a piece of MCP content but its binary data, which stars would make invalid."""
    masked = {}
    for key, value in block.items():
        if key in ("data", "blob"):
            masked[key] = value
        elif key == "resource":
            masked[key] = _masked_block(value, mask)
        else:
            masked[key] = mask.in_data(value)
    return masked


def _failure(error: Exception) -> Result:
    if isinstance(error, DeniedError):
        return Result(str(error), ok=False, denials=(error.denial,))
    if isinstance(error, Error):
        return Result(str(error), ok=False)
    if isinstance(error, OSError):
        place = f" ({error.filename})" if error.filename else ""
        return Result(f"The system refused: {reason(error)}{place}.", ok=False)
    logger.error("A call failed unexpectedly", exc_info=error)
    return Result(f"The server failed unexpectedly ({type(error).__name__}: {error}). This is a bug in it.", ok=False)


def _cause_of(failure: Result) -> str:
    """Returns the gist. A program says last what went wrong, and the server says it first."""
    if failure.denials:
        return shorten(failure.denials[0].evidence[: 2 * _CAUSE_CHARS], _CAUSE_CHARS)
    if failure.exit_code is None:
        return shorten(failure.text[: 2 * _CAUSE_CHARS], _CAUSE_CHARS)
    output = failure.log.strip() or failure.text.strip()
    return output[-_CAUSE_CHARS:].rpartition("\n")[2] or f"It exited with code {failure.exit_code}."


def _skill_of(tool: Tool, call: Call) -> Skill | None:
    """Returns the skill that the call is about. Its arguments may be invalid."""
    name = call.arguments.get("skill")
    if tool.route == "fixed" and isinstance(name, str):
        return call.snapshot.lookup(name, near=call.calling_skill)
    return tool.skill


def _flagged_if_stale(result: Result, skill: Skill | None, caller: Caller) -> Result:
    if skill is None or not skill.stale:
        return result
    note = "This is the last good version of the skill, because its latest edit is broken."
    if not caller.remote:
        note += f" {skill.stale}"
    return replace(result, notes=(*result.notes, note))


def _event(tool: Tool, call: Call) -> ToolCall:
    skill = _skill_of(tool, call)
    return ToolCall(
        tool=tool.name,
        arguments=copy.deepcopy(call.arguments),
        route=tool.route,
        caller=call.caller.id,
        skill=skill.id if skill else None,
        calling_skill=call.calling_skill.id if call.calling_skill else None,
    )
