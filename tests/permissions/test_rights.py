"""Tests that each right reaches a skill's grant, so that a new one cannot be added by halves."""

import os

import pytest

from skill_mcp_server.permissions.grant import Grant
from skill_mcp_server.permissions.grants import Grants
from skill_mcp_server.permissions.rights import RIGHTS, Unsandboxed
from skill_mcp_server.sandbox.selection import BACKENDS, NATIVE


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
