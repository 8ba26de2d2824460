"""Tests reading the audit log."""

import math
from contextlib import closing
from types import SimpleNamespace

from skill_mcp_server.permissions.caller import LOCAL_USER
from skill_mcp_server.state import audit
from skill_mcp_server.state.records import Records


def test_paging_skips_none_of_the_events_that_share_a_time(world, monkeypatch):
    times = [1.0, 2.0, 2.0, 2.0, 3.0]
    monkeypatch.setattr(audit, "time", SimpleNamespace(time=iter(times).__next__))
    with closing(Records(world.settings())) as records:
        for _ in times:
            records.audit.record(LOCAL_USER, "library")
        first = records.audit.page(2, before=math.inf, caller="", skill="")
        second = records.audit.page(2, before=first[-1].at, caller="", skill="")
    assert [event.at for event in first + second] == times[::-1]
