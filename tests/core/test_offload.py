import threading

import pytest

from skill_mcp_server.core.offload import Offload


@pytest.mark.anyio
async def test_work_stays_on_the_event_loop_only_while_it_is_quick():
    now = 0
    offload = Offload(clock=lambda: now)

    async def is_on_the_loop(seconds, key="a"):
        def work():
            nonlocal now
            now += seconds
            return threading.current_thread()

        return await offload.run(key, work) is threading.current_thread()

    durations = [0.5, 0, 0, 0.15, 0.15, 0.15, 0, 0]
    assert [await is_on_the_loop(each) for each in durations] == [False, False, True, True, True, False, False, True]
    assert not await is_on_the_loop(0, key="b")
