import json

import pytest

from tests.fake_api import says
from tests.support import EXAMPLES, write

PREAMBLE = """
import json, threading
from dataclasses import asdict, replace
from skill_mcp_server.hooks import RefusalError, hook

def record(event):
    with open("events", "a") as file:
        print(json.dumps({"kind": type(event).__name__, **asdict(event)}), file=file)
"""


def hooks(world, code):
    return write(world.root / "hooks.py", PREAMBLE + code)


def events(world, kind):
    return [
        event for event in map(json.loads, (world.root / "events").read_text().splitlines()) if event["kind"] == kind
    ]


async def test_modifying_hooks_run_by_priority_on_nested_calls_too(world):
    code = """
@hook("before_tool_call")
def second(call):
    if call.skill == "write-poem":
        call.arguments["topic"] += " second"

@hook("before_tool_call", priority=5)
async def first(call):
    if call.skill == "write-poem":
        return replace(call, arguments={"topic": f"{call.calling_skill} first"})

def before_prompt_build(prompt):
    return replace(prompt, text=prompt.text.upper())
"""
    write(world.skills / "w.yaml", "name: w\ndescription: d\nsteps: [{uses: write-poem, with: {topic: x}}]")
    async with world.serve(skills=[str(world.skills), str(EXAMPLES)], hooks=hooks(world, code)) as session:
        assert "ABOUT W FIRST SECOND." in await session.ok("skill_w")


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("raise RefusalError('Not today.')", "Refused by the server's operator: Not today."),
        ("1 / 0", "the hook before_tool_call failed"),
        ("return False", "must return None or a ToolCall"),
        ("return replace(call, arguments={})", "path, content are required"),
    ],
)
async def test_a_hook_that_raises_or_breaks_the_arguments_refuses_the_call(world, body, message):
    async with world.serve(hooks=hooks(world, f"def before_tool_call(call): {body}")) as session:
        assert message in await session.fails("write_workspace_file", path="a", content="a")
    assert not world.workspace.exists()


async def test_observers_see_everything_and_can_neither_delay_nor_fail_a_call(world, api):
    code = """
@hook("after_tool_call", priority=9)
def stuck(event):
    threading.Event().wait()

@hook("after_tool_call")
async def broken(event):
    raise SystemExit

for name in ("after_tool_call", "llm_input", "llm_output", "catalog_changed"):
    hook(name)(record)

def before_model_resolve(choice):
    return replace(choice, model=f"for-{choice.skill}")
"""
    api.script = [says("Short.")]
    async with world.serve(skills=[str(world.skills), str(EXAMPLES)], hooks=hooks(world, code), model="m") as session:
        for _ in range(2):
            assert "for-summarize, 1 turn" in await session.ok("summarize", text="Long")
        world.skill("new")
        await session.until(lambda snapshot: "new" in snapshot.skills)
    assert api.requests[0]["model"] == "for-summarize"
    assert [(each["call"]["tool"], each["ok"], each["text"]) for each in events(world, "ToolOutcome")] == [
        ("skill_summarize", True, "Short.")
    ] * 2
    assert "Long" in str(events(world, "ModelInput")[0]["messages"])
    assert events(world, "ModelOutput")[0]["output_tokens"] == 7
    assert events(world, "CatalogChange")[0]["added"] == ["new"]


def test_any_callable_is_a_hook_and_may_import_its_neighbours_and_print(world):
    write(world.root / "own/neighbour.py", "from functools import partial\nshow = partial(print, 'seen')")
    file = write(world.root / "own/hooks.py", "from neighbour import show as before_tool_call")
    done = world.run("call", "search_skills", "--json", "--hooks", file)
    assert (json.loads(done.stdout)["isError"], "seen ToolCall" in done.stderr) == (False, True)


def test_an_installed_package_brings_hooks_by_its_entry_point(world, monkeypatch):
    write(
        world.root / "site/guard.py", "print('loading')\ndef before_tool_call(call): raise ValueError('from a package')"
    )
    write(world.root / "site/guard-1.dist-info/METADATA", "Name: guard\nVersion: 1")
    write(world.root / "site/guard-1.dist-info/entry_points.txt", "[skill_mcp_server.hooks]\nguard = guard")
    monkeypatch.setenv("PYTHONPATH", str(world.root / "site"))
    assert world.run("call", "search_skills", status=1).stdout.startswith("Refused, because")


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("def (", "SyntaxError"),
        ("hook('before_tool')", "Nearest: before_tool_call"),
        ("", "no hook"),
        ("def before_tool_calls(call): pass", "Name it before_tool_call"),
    ],
)
def test_hooks_that_cannot_be_loaded_stop_the_start(world, code, message):
    assert message in world.run("serve", "--hooks", hooks(world, code), status=2).stderr
