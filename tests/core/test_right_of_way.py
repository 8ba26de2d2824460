from concurrent.futures import ThreadPoolExecutor, wait

from skill_mcp_server.core import right_of_way
from skill_mcp_server.core.right_of_way import RightOfWay
from tests.support import PATIENCE


def test_background_work_waits_until_the_request_is_answered(monkeypatch):
    monkeypatch.setattr(right_of_way, "_LONGEST_PAUSE_SECONDS", 10 * PATIENCE)
    way = RightOfWay()
    way.claim()
    with ThreadPoolExecutor() as threads:
        step = threads.submit(way.give_way)
        waited = not wait([step], timeout=0.05).done
        way.release()
        step.result(PATIENCE)
    assert waited


def test_a_slow_request_holds_the_work_up_only_once(monkeypatch):
    way = RightOfWay()
    way.claim()
    way.give_way()
    monkeypatch.setattr(right_of_way, "_LONGEST_PAUSE_SECONDS", 10 * PATIENCE)
    with ThreadPoolExecutor() as threads:
        finished = wait([threads.submit(way.give_way)], timeout=PATIENCE).done
        way.release()
    assert finished
