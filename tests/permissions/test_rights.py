"""Tests that each right reaches a skill's grant, so that a new one cannot be added by halves."""

import os
from contextlib import closing

import pytest

from skill_mcp_server.permissions.grant import Grant
from skill_mcp_server.permissions.grants import Grants
from skill_mcp_server.permissions.rights import RIGHTS, Unsandboxed
from skill_mcp_server.permissions.skill_tables import Grantee
from skill_mcp_server.sandbox.selection import BACKENDS, NATIVE
from skill_mcp_server.state.records import Records


@pytest.mark.parametrize("right", RIGHTS, ids=lambda right: right.key)
def test_a_right_is_granted_by_its_flag_and_revoked_by_it(world, right):
    world.skill("a")
    (world.root / "value").mkdir()
    is_switch = getattr(Grant(), right.key) is False
    flags = [right.flag] if is_switch else [right.flag, "value"]
    if right is Unsandboxed:  # It is refused where a sandbox works, and this is one of another system.
        assert "works here" in world.run("grant", "a", *flags, "--skills", world.skills, status=2).stderr
        flags += ["--sandbox", next(name for name in BACKENDS if name not in NATIVE)]
    skill = world.scan().skills["a"]
    grants = Grants(world.settings(), os.environ)

    world.run("grant", "a", *flags, "--skills", world.skills, stdin="a secret")
    assert getattr(grants.of(skill), right.key)
    assert f"a holds: {right.key}" in world.run("grant").stdout
    world.run("grant", "a", "--revoke", *flags, "--skills", world.skills)
    assert grants.of(skill) == Grant()
    assert "Nothing is granted" in world.run("grant").stdout


def test_a_skill_that_an_admin_let_run_unsandboxed_can_reach_out(world):
    world.skill("a")
    skill = world.scan().skills["a"]
    settings = world.settings(http="8000")
    with closing(Records(settings)) as records:
        grants = Grants(settings, os.environ, records.team_grants)
        assert not grants.any_reaches_out()
        records.team_grants.add(Grantee.of(skill), [Unsandboxed()], values={})
        grants.read_store()
        assert grants.any_reaches_out()
