"""Tests that `check` names what a skill asks of other hosts, and this server does not carry out."""

import json

import pytest

from skill_mcp_server.catalog.checks import check
from tests.support import write


def notes(world):
    problems = check(world.scan(), strict=False)
    assert {problem.level for problem in problems} <= {"note"}
    return [(problem.line, problem.message) for problem in problems]


@pytest.mark.parametrize(
    ("parts", "line", "named"),
    [
        ({"header": "hooks:\n  Stop: [{hooks: [{type: command, command: x}]}]"}, 4, "`hooks`"),
        ({"header": "license: MIT\nallowed_tools: Read Grep"}, 5, "`allowed-tools`"),
        ({"header": "disallowed-tools: [Bash]"}, 4, "`disallowed-tools`"),
        ({"header": "model: opus"}, 4, "`model`"),
        ({"header": "effort: low"}, 4, "`effort`"),
        ({"header": "context: fork\nagent: Explore"}, 5, "`agent`"),
        ({"header": "paths: src/**"}, 4, "`paths`"),
        ({"header": "metadata: {openclaw: {install: [{kind: brew, formula: jq}]}}"}, 4, "`install`"),
        ({"header": "metadata: {clawdbot: {os: [darwin]}}"}, 4, "`os`"),
        ({"body": "Context:\n- Diff: !`git diff`\n- Log: !`git log`"}, 8, "2 commands"),
        ({"body": "```!\ngit status\n```"}, 7, "1 command "),
        ({"body": "Use ${user_config.token}."}, 7, "user_config"),
        ({"body": "Work at ${CLAUDE_EFFORT}."}, 7, "CLAUDE_EFFORT"),
        ({"files": {"agents/openai.yaml": "dependencies:\n  tools: [{type: mcp, value: x}]"}}, 1, "MCP servers"),
    ],
)
def test_each_feature_is_named_at_its_place(world, parts, line, named):
    world.skill("k", **parts)
    [(found_line, message)] = notes(world)
    assert found_line == line
    assert named in message


def test_what_asks_for_nothing_is_not_named(world):
    world.skill("k", header="model: inherit\nhooks: {}\nallowed-tools:", body="Use `println!` or `x!`, not KEY=!`cmd`.")
    assert notes(world) == []


def test_a_plugins_hooks_and_servers_are_named_once(world):
    for path in (".claude-plugin/plugin.json", "hooks/hooks.json", ".mcp.json"):
        write(world.skills / path, "{}")
    for name in "ab":
        world.skill(f"skills/{name}", body=name)
    [(_, servers), (_, hooks)] = notes(world)
    assert "MCP servers" in servers
    assert "hooks" in hooks


def test_the_notes_do_not_fail_even_a_strict_check(world):
    world.skill("k", header="allowed-tools: Read", body="Now: !`date`")
    problems = json.loads(world.run("check", "--strict", "--json", world.skills).stdout)["problems"]
    assert [problem["level"] for problem in problems] == ["note", "note"]
