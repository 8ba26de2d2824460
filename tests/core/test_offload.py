import threading

import pytest

from skill_mcp_server.core.offload import PATIENCE_SECONDS, QUICK_SECONDS, Offload


async def test_only_work_that_has_been_quick_of_late_runs_on_the_loop():
    now = 0
    offload = Offload(lambda: now)

    async def on_loop(key, seconds):
        def work():
            nonlocal now
            now += seconds
            return threading.current_thread()

        return await offload.run(key, work) is threading.current_thread()

    quick, slow = QUICK_SECONDS / 2, PATIENCE_SECONDS * 0.6
    runs = [await on_loop("a", seconds) for seconds in (slow, quick, slow, quick, slow, slow, quick, quick)]
    assert runs == [False, False, True, True, True, True, False, True]
    assert not await on_loop("b", quick)
    with pytest.raises(ZeroDivisionError):
        await offload.run("a", lambda: 1 / 0)
    assert not await on_loop("a", quick)
