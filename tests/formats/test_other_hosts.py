"""Tests the ways in which skills for other hosts say who may start them, and what they need."""

import os
from contextlib import closing

import pytest

from skill_mcp_server.catalog.catalog import Catalog
from tests.support import write

MANUAL = "policy:\n  allow_implicit_invocation: false\n"


async def test_a_skill_that_codex_keeps_from_models_is_only_a_prompt(world):
    world.skill("deploy", {"agents/openai.yaml": MANUAL})
    async with world.serve() as session:
        assert "skill_deploy" not in await session.tools()
        assert "Only the user" in await session.fails("load_skill", skill="deploy")
        assert (await session.client.get_prompt("deploy")).messages[0].content.text.startswith("Follow")


@pytest.mark.parametrize(
    ("text", "is_offered", "warns"),
    [
        (MANUAL.replace("\n", "\r\n").encode("utf-16"), False, False),
        ('policy: {"allow-implicit-invocation": "False"}', False, False),
        (f"interface:\n  short_description: Use it: now\n{MANUAL}", False, False),
        (f"```yaml\n{MANUAL}```\n", False, False),
        (MANUAL.replace("false", "true"), True, False),
        (f"interface:\n  display_name: Deploy\n# {MANUAL.replace(chr(10), '')}", True, False),
        ("", True, False),
        (MANUAL.replace("false", "never"), True, True),
        (f"{MANUAL}---\na: b", True, True),
    ],
)
def test_codexs_policy_is_read_as_people_write_it(world, text, is_offered, warns):
    world.skill("deploy", {"agents/openai.yaml": text})
    snapshot = world.scan()
    assert snapshot.skills["deploy"].meta.model_invocable == is_offered
    assert [problem.level for problem in snapshot.problems] == (["warning"] if warns else [])


def test_a_change_of_the_policy_is_seen_at_once_and_after_a_restart(world):
    folder = world.skill("deploy", {"agents/other.md": ""})
    policy = folder / "agents/openai.yaml"
    os.utime(folder / "SKILL.md", (1e9, 1e9))
    assert world.scan().for_models
    os.utime(write(policy, MANUAL), (1e9, 1e9))
    with closing(Catalog(world.settings())) as catalog:
        assert not catalog.snapshot.for_models
        policy.unlink()
        catalog.reload({str(policy)})
        assert catalog.snapshot.for_models


@pytest.mark.parametrize(
    "metadata",
    [
        '\n{\n  "openclaw": {\n    "requires": { "bins": ["a", "b"], },\n  },\n}',
        ' {\n"openclaw": {\n"requires": {"bins": ["a", "b"]}\n}\n}',
        '\n  {\n\t// It\'s needed: {\n\t"openclaw": {"homepage": "https://x/}", /* so */ "requires": {"bins": "a, b"}}}',
        ' {"openclaw": {"requires": {"bins": ["a", // first\n  "b"]}}}',
        " {clawdbot:{always:true,requires:{bins:['a','b',],},note:'it\\'s'}}",
        ' {"openclaw":{"emoji":"\\ud83d\\udd27","requires":{"bins":["a","b"]}}}',
        " {homepage: https://x/y, note: it's fine, files: src/*, requires: {bins: [a, b]}}",
        ' \'{"openclaw": {"requires": {"bins": ["a", "b"]}}}\'',
        " |\n  {openclaw: {requires: {bins: ['a', 'b'],}}}",
        '\n  openclaw: \'{"requires": {"bins": ["a", "b"]}}\'',
        '\n  openclaw: {\n    // tools\n    requires: {bins:["a", "b"]},\n  }',
    ],
)
def test_metadata_may_be_json5(world, metadata):
    world.skill("k", header=f"metadata:{metadata}\nversion: 2")
    meta = world.scan().skills["k"].meta
    assert (meta.programs, meta.version) == (("a", "b"), "2")


@pytest.mark.parametrize("metadata", ['{"a": [', "{" * 5000 + "}" * 5000, "'{ not JSON'", "{ /* open"])
def test_broken_metadata_never_passes_in_silence_or_costs_another_skill(world, metadata):
    world.skill("good")
    world.skill("k", header=f"metadata: {metadata}")
    snapshot = world.scan()
    assert "good" in snapshot.skills
    assert snapshot.problems


async def test_loading_names_the_program_that_json5_metadata_asks_for(world):
    world.skill("k", header='metadata:\n{\n  "openclaw": {"requires": {"bins": ["no-such-bin"],},},\n}')
    async with world.serve() as session:
        assert "Not installed here: no-such-bin." in await session.ok("skill_k")


def test_the_policy_may_leave_the_source_only_as_a_main_file_may(world):
    write(world.home / "private.yaml", MANUAL)
    write(world.home / "openai.yaml", MANUAL)
    world.skill("nosy", {"agents/openai.yaml": "../../../home/private.yaml"})
    world.skill("stowed", {"agents/openai.yaml": "../../../home/openai.yaml"})
    snapshot = world.scan()
    assert list(snapshot.skills) == ["stowed"]
    assert not snapshot.for_models
    assert "outside the source" in snapshot.problems[0].message
