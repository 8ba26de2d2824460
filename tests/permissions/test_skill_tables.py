"""Tests that a saved grant stays with the skill that it was given to."""

import os

import pytest

from skill_mcp_server.config.settings import default_config
from skill_mcp_server.permissions.grant import Grant
from skill_mcp_server.permissions.grants import Grants
from skill_mcp_server.permissions.origins import without_ref
from tests.support import commit, git, skill_text, write


def grant_of(world, source):
    return Grants(world.settings(), os.environ).of(world.scan(source).skills["a"])


def test_namesakes_from_two_sources_each_keep_their_own_grant_and_secret(world):
    first, second, third = (world.skill(f"{name}/a") for name in ("first", "second", "third"))
    world.run("grant", "a", "--net", "--env", "KEY", "--skills", first, stdin="first key")
    world.run("grant", "a", "--env", "KEY", "--skills", second, stdin="second key")
    assert grant_of(world, first) == Grant(net=True, env=(("KEY", "first key"),))
    assert grant_of(world, second) == Grant(env=(("KEY", "second key"),))
    assert grant_of(world, third) == Grant()

    for unclear in ([], ["--skills", third]):
        assert "Name the source" in world.run("grant", "a", "--revoke", *unclear, status=2).stderr
    world.run("grant", "a", "--revoke", "--skills", first)
    assert grant_of(world, first) == Grant()
    assert grant_of(world, second).variables == {"KEY": "second key"}


def test_a_projects_skill_does_not_take_over_a_table_that_goes_by_name(world):
    write(default_config(), "[skill.a]\nnet = true\n")
    write(world.root / ".claude/skills/a/SKILL.md", skill_text("a"))
    assert "a holds: code." in world.run("grant", "a", "--code").stdout
    assert grant_of(world, world.skill("a")) == Grant(net=True)


def test_a_grant_outlasts_a_change_of_ref(world):
    world.skill("a")
    commit(world.skills)
    git(world.skills, "tag", "v1")
    url = f"git+{world.skills.as_uri()}"
    world.run("grant", "a", "--env", "KEY", "--skills", f"{url}@v1", stdin="the key")
    world.run("grant", "a", "--net", "--skills", f"{url}@main")
    for source in (url, f"{url}@v1", f"{url}@main"):
        assert grant_of(world, source) == Grant(net=True, env=(("KEY", "the key"),))


@pytest.mark.parametrize(
    "url", ["https://example.com/a/b.git", "ssh://git@example.com/a", "git@example.com:a/b.git", "/srv/a", "file:///a"]
)
def test_only_the_ref_is_taken_out_of_an_origin(url):
    origin = f"git+{url}#/skills/@scope/a"
    assert without_ref(f"git+{url}@release/1#/skills/@scope/a") == without_ref(origin) == origin


def test_grant_keeps_the_config_files_mode_and_leaves_a_read_only_one_alone(world):
    world.skill("a")
    config = write(default_config(), "")
    config.chmod(0o644)
    world.run("grant", "a", "--net", "--skills", world.skills)
    assert config.stat().st_mode & 0o777 == 0o644
    config.chmod(0o444)
    assert "is read-only" in world.run("grant", "a", "--code", "--skills", world.skills, status=1).stderr
    assert "code" not in config.read_text().split()


def test_a_secret_does_not_go_into_a_table_that_namesakes_share(world):
    write(default_config(), "[skill.a]\nnet = true\n")
    first, second = (world.skill(f"{name}/a") for name in ("first", "second"))
    world.run("grant", "a", "--env", "KEY", "--skills", first, stdin="the key")
    assert grant_of(world, first) == Grant(net=True, env=(("KEY", "the key"),))
    assert grant_of(world, second) == Grant()
