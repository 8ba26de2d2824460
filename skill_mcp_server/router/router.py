"""Resolves a call's name, validates its arguments, runs it and presents what came of it."""

import logging
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from anyio.abc import TaskGroup
from anyio.to_thread import run_sync

from skill_mcp_server.core import limits
from skill_mcp_server.core.errors import Error, UnknownToolError, reason
from skill_mcp_server.core.result import Result
from skill_mcp_server.formats.evaluator import Evaluator
from skill_mcp_server.router.arguments import validated
from skill_mcp_server.router.call import Call, Tool
from skill_mcp_server.router.handover import Handover
from skill_mcp_server.router.presentation import is_oversize, present
from skill_mcp_server.state.jobs import Jobs

logger = logging.getLogger(__name__)


class Router:
    def __init__(
        self,
        resolve: Callable[[Call], Tool],
        *,
        evaluator: Evaluator,
        mask: Callable[[str], str],
        jobs: Jobs,
        tasks: TaskGroup,
    ) -> None:
        self._resolve = resolve
        self._evaluator = evaluator
        self._mask = mask
        self._jobs = jobs
        self._tasks = tasks

    async def answer(self, call: Call, *, may_hand_over: bool = True) -> Result:
        """The presented result of a call from outside. Only `UnknownToolError` is raised."""
        try:
            tool = self._resolve(call)
            work = partial(self._presented, tool, call)
            return await (Handover(call, self._jobs, self._tasks).run(work) if tool.slow and may_hand_over else work())
        except UnknownToolError:
            raise
        except Exception as error:
            return present(_failure(error), call.caller.workspace)

    async def _presented(self, tool: Tool, call: Call) -> Result:
        result = await self._run(tool, call)
        # A prompt cannot be read on by offset.
        size = limits.RESULT_BYTES if call.by_user else limits.RESULT_TEXT_BYTES
        show = partial(present, result, call.caller.workspace, text_bytes=size)
        return await run_sync(show) if is_oversize(result) else show()

    async def _run(self, tool: Tool, call: Call) -> Result:
        try:
            arguments = await validated(tool.schema, call.arguments, subject=tool.name, evaluator=self._evaluator)
            result = await tool.handler(replace(call, arguments=arguments))
        except Exception as error:
            result = _failure(error)
        return self._masked(result)

    def _masked(self, result: Result) -> Result:
        text, log, notes = self._mask(result.text), self._mask(result.log), tuple(map(self._mask, result.notes))
        if (text, log, notes) == (result.text, result.log, result.notes):
            return result
        return replace(result, text=text, log=log, notes=notes, data=result.data if text == result.text else None)


def _failure(error: Exception) -> Result:
    if isinstance(error, Error):
        return Result(str(error), ok=False)
    if isinstance(error, OSError):
        return Result(
            f"The system refused: {reason(error)}{f' ({error.filename})' if error.filename else ''}.", ok=False
        )
    logger.error("A call failed unexpectedly", exc_info=error)
    return Result(f"The server failed unexpectedly ({type(error).__name__}: {error}). This is a bug in it.", ok=False)
