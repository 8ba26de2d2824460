import json
import re
import shlex

import pytest

from tests.fake_api import KEY, says, uses
from tests.support import EXAMPLES, write

REPLY = """Here it is:

```markdown
---
name: something-else
description: Refund one order by the shop's rules.
draft: false
parameters:
  order_id: {type: string, required: true}
---
Look `order_id` up.
```"""


@pytest.mark.parametrize(
    ("kind", "title", "shown"),
    [
        ("instructions", "2024", '"words": 2'),
        ("prompt", "My Skill", "Explain photosynthesis"),
        ("functions", "a_b", "2"),
        ("workflow", "no", "Saved: Hello"),
    ],
)
def test_each_kind_passes_the_strict_check_and_runs_at_once(world, kind, title, shown):
    command = shlex.split(world.run("new", title, "--kind", kind).stdout.splitlines()[-1])
    assert world.run("check", "--strict").stdout == "Checked 1 skill: 0 errors, 0 warnings.\n"
    assert shown in world.run(*command[1:]).stdout


def test_it_overwrites_nothing_and_stays_in_its_source(world):
    world.skill("deep/down/a")
    assert "has that name already" in world.run("new", "a", "--skills", world.skills, status=2).stderr
    assert "exists already" in world.run("new", "deep", "--skills", world.skills, status=2).stderr
    assert "is no name" in world.run("new", "../b", status=2).stderr
    world.run(
        "new",
        "b",
        "--skills",
        "git+https://example.invalid/a",
        "--skills",
        world.skills / "deep/down/a",
        "--skills",
        "fresh",
    )
    assert (world.root / "fresh/b/SKILL.md").exists()


@pytest.mark.slow
def test_a_draft_from_a_delegation_is_not_served_until_it_is_reviewed(world, api):
    api.script = [uses(("write_workspace_file", {"path": "A1002.txt", "content": "x"})), says("Done."), says(REPLY)]
    done = world.run(
        "call", "delegate_skill", "skill=compensate-delay", "task=Refund", "--skills", EXAMPLES, "--model", "m"
    )
    world.run("new", "refund", "--from", re.search("Transcript: (.*)", done.stdout)[1], "--model", "m")
    assert 'calls write_workspace_file {"path": "A1002.txt"' in api.requests[2]["messages"][0]["content"][0]["text"]
    assert "A draft is not served" in world.run("call", "refund", status=1).stdout
    main = world.root / "skills/refund/SKILL.md"
    write(main, main.read_text().replace("draft: true\n", ""))
    assert world.run("call", "refund", "order_id=7").stdout == 'Look `order_id` up.\n\nArguments: {"order_id": "7"}\n'


def test_a_bad_draft_is_asked_for_again_and_never_written(world, api):
    flags = ("--kind", "prompt", "--from", write(world.root / "chat.txt", f"Used the key {KEY}."), "--model", "m")
    api.script = [
        says("prompt: '{{ open'"),
        says("description: Greets someone.\nprompt: Greet {{ task }}."),
        says("No."),
    ]
    world.run("new", "greet", *flags)
    assert "template is invalid" in json.dumps(api.requests[1]["messages"][-1])
    assert KEY not in json.dumps(api.requests)
    assert "cannot be read" in world.run("new", "other", *flags, status=1).stderr
    assert [path.name for path in (world.root / "skills").iterdir()] == ["greet.yaml"]
    assert "needs --model" in world.run("new", "other", *flags[:-2], status=2).stderr
