"""Tests that callers share the runs fairly."""

import anyio
import pytest

from skill_mcp_server.core import limits
from skill_mcp_server.core.errors import Error
from skill_mcp_server.execution.slots import Slots


async def test_one_callers_runs_keep_no_other_waiting_and_a_free_slot_goes_to_whoever_has_fewest(monkeypatch):
    for name, value in {"RUNS_AT_ONCE": 2, "RUNS_OF_ALL_CALLERS": 3, "RUNS_WAITING": 2}.items():
        monkeypatch.setattr(limits, name, value)
    slots, started, scopes = Slots(), [], {}

    async def run(name):
        with anyio.CancelScope() as scopes[name]:
            async with slots.hold(name[0]):
                started.append(name)
                await anyio.sleep_forever()

    async def end(name):
        scopes[name].cancel()
        await anyio.wait_all_tasks_blocked()

    async with anyio.create_task_group() as tasks:
        for name in ("a1", "a2", "a3", "a4", "b1", "c1"):
            tasks.start_soon(run, name)
        await anyio.wait_all_tasks_blocked()
        assert started == ["a1", "a2", "b1"]
        with pytest.raises(Error, match="limit of 2 waiting runs"):
            await run("a5")
        await end("a1")
        assert started[3:] == ["c1"]
        for name in ("a3", "b1", "c1"):
            await end(name)
        assert started[4:] == ["a4"]
        tasks.cancel_scope.cancel()
