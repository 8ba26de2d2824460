import threading

from skill_mcp_server.core.offload import PATIENCE_SECONDS, QUICK_SECONDS, Offload


async def test_work_leaves_the_loop_when_it_is_new_or_keeps_being_slow():
    now = 0
    offload = Offload(lambda: now)

    async def on_loop(key, seconds):
        def work():
            nonlocal now
            now += seconds
            return threading.current_thread()

        return await offload.run(key, work) is threading.current_thread()

    quick, slow = QUICK_SECONDS / 2, PATIENCE_SECONDS * 0.6
    runs = [await on_loop("a", seconds) for seconds in (slow, quick, slow, slow, slow, quick, quick)]
    assert runs == [False, True, True, True, False, False, True]
    assert [await on_loop("b", 2 * slow), await on_loop("b", quick)] == [False, False]
