"""Renders skills' templates and applies their schemas, in warm child processes.

Either can be made to run for ever or to fill memory, and nothing inside a process can stop that.
"""

import json
import os
import sys
from pathlib import Path
from subprocess import DEVNULL
from typing import Any

import anyio

from skill_mcp_server.core import limits
from skill_mcp_server.core.errors import Error
from skill_mcp_server.core.json_pipe import JsonPipe, PipeClosedError
from skill_mcp_server.core.skill import Json

_CHILD_SCRIPT = Path(__file__).with_name("evaluator_child.py")
# With this many, a template that hangs holds up no other call.
_MOST_CHILDREN = 4
_START_SECONDS = 30
# Python needs these to start and to find its packages. A template that broke out would find no key among them.
_PYTHONS_OWN_VARIABLES = """
    PYTHONPATH  PYTHONHOME  PYTHONUSERBASE  HOME  APPDATA  SYSTEMROOT  PATH  LD_LIBRARY_PATH  DYLD_LIBRARY_PATH
""".split()


class Evaluator:
    """Sends each request to an idle child process, and kills a child that takes too long."""

    def __init__(self) -> None:
        self._idle: list[JsonPipe] = []
        self._slots = anyio.Semaphore(_MOST_CHILDREN)

    async def render(self, template: str, values: Json, *, optional: list[str]) -> str:
        """Returns the rendered text. `optional` names may be left out of `values`, and then print as nothing."""
        text: str = await self._ask("template", {"template": template, "values": values, "optional": optional})
        return text

    async def fill(self, value: Any, values: Json, *, optional: list[str], truth: bool = False) -> Any:
        """Renders each text in `value`. A lone expression keeps its type, or with `truth` gives true or false."""
        return await self._ask("expression", {"value": value, "values": values, "optional": optional, "truth": truth})

    async def violation(self, schema: Json, value: Any) -> str | None:
        """Returns how `value` breaks `schema`, or None if it does not."""
        message: str | None = await self._ask("schema", {"schema": schema, "value": value})
        return message

    async def aclose(self) -> None:
        while self._idle:
            await _kill(self._idle.pop())

    async def _ask(self, subject: str, request: Json) -> Any:
        async with self._slots:
            child = await self._idle_child() or await _start_child()
            try:
                with anyio.fail_after(limits.TEMPLATE_SECONDS):
                    reply = await child.ask({"subject": subject, **request})
            except (TimeoutError, PipeClosedError):
                await _kill(child)
                limit = f"{limits.TEMPLATE_SECONDS} s"
                raise Error(f"The skill's {subject} was stopped at the limit of {limit}. Simplify it.") from None
            except BaseException:
                await _kill(child)
                raise
            self._idle.append(child)
        if "error" in reply:
            raise Error(f"The skill's {subject} failed: {reply['error']}")
        return reply["value"]

    async def _idle_child(self) -> JsonPipe | None:
        while self._idle:
            child = self._idle.pop()
            if child.process.returncode is None:
                return child
            await _kill(child)
        return None


async def _start_child() -> JsonPipe:
    child_limits = json.dumps({"seconds": limits.TEMPLATE_SECONDS, "size": limits.TEMPLATE_BYTES})
    # -P keeps the script's own folder, with its look-alike module names, off the import path.
    command = [sys.executable, "-P", str(_CHILD_SCRIPT), child_limits]
    variables = {name: value for name, value in os.environ.items() if name in _PYTHONS_OWN_VARIABLES}
    child = JsonPipe(await anyio.open_process(command, stderr=DEVNULL, env=variables))
    try:
        with anyio.fail_after(_START_SECONDS):
            await child.receive()  # Its first line says that it is ready.
    except BaseException:
        await _kill(child)
        raise
    return child


async def _kill(child: JsonPipe) -> None:
    with anyio.CancelScope() as scope:
        scope.cancel()  # A process that is closed under cancellation is killed, not waited for.
        await child.process.aclose()
