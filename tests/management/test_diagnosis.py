"""Tests that `doctor` reports a disk that takes no more data."""

import json

from tests.support import COMMAND, need


def test_doctor_names_the_folders_when_nothing_can_be_written(world):
    without_room = ("-c", 'ulimit -f 0 && exec "$@"', "sh", COMMAND)
    done = world.run(*without_room, "doctor", world.skills, "--json", command=need("sh"), status=1)
    faults = {check["subject"] for check in json.loads(done.stdout)["checks"] if check["level"] == "error"}
    assert faults >= {"run", "workspace", "state-dir", "cache-dir"}
    assert not list(world.home.glob(".skill-mcp-server-*"))
