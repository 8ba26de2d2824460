import json
import re
import sys

import anyio
import pytest

from skill_mcp_server.core import limits
from tests.fake_api import Failure, Reply, faults, says, signature, uses
from tests.support import EXAMPLES, PATIENCE, write

MAKE = ("run_skill_script", {"script": "make.sh"})


@pytest.fixture
async def session(world, api):
    files = {"make.sh": "echo report > report.txt; env | grep -c ANTHROPIC; true", "guide.md": "GUIDE " * 500}
    world.skill("report", files, body="Make the report.")
    world.functions("math", 'def double(n: int):\n    "Doubles."\n    return 2 * n\ndef run_skill_code(): ...')
    async with world.serve(
        model="test-model", skills=[str(world.skills), str(EXAMPLES)], allow_env=["ANTHROPIC_API_KEY"]
    ) as session:
        yield session


async def test_a_sub_agent_works_through_the_router_and_returns_only_the_result(world, api, session):
    api.script = [uses(MAKE, ("read_skill_file", {"path": "guide.md"}), ("load_skill", {})), says("It is made.")]
    text = await session.ok("delegate_skill", skill="report", task="For March")
    first = api.requests[0]
    assert "Make the report." in first["system"][0]["text"]
    assert first["messages"][0]["content"] == [
        {"type": "text", "text": "For March", "cache_control": {"type": "ephemeral"}}
    ]
    assert "skill" not in first["tools"][0]["input_schema"]["properties"]
    ran, guide, unknown = api.results(1)
    assert (ran[:14], guide[:5], unknown[:21]) == ("exit code: 0\n0", "GUIDE", "There is no such tool")

    assert text.startswith(f"It is made.\n\nfiles made or changed (1):\n- {world.workspace}/report.txt")
    assert "test-model, 2 turns; tokens: 200 in (20 cached), 14 out." in text
    assert "GUIDE" not in text
    with open(re.search(r"Transcript: (.*)", text)[1]) as file:
        transcript = json.load(file)
    assert (transcript["version"], len(transcript["messages"])) == (1, 4)


async def test_each_function_is_a_typed_tool(api, session):
    api.script = [uses(("double", {"n": 21})), says("42")]
    await session.ok("delegate_skill", skill="math", task="Double 21")
    [double] = [tool for tool in api.requests[0]["tools"] if tool["name"] == "double"]
    assert (double["description"], double["input_schema"]["properties"]) == ("Doubles.", {"n": {"type": "integer"}})
    assert api.results(1) == ["42"]


async def test_a_forked_prompt_is_completed_but_only_loaded_by_load_skill(api, session):
    api.script = [says("Short.")]
    assert (await session.ok("skill_summarize", text="Long {{ text }}")).startswith("Short.")
    assert "Long {{ text }}" in api.requests[0]["messages"][0]["content"][0]["text"]
    assert "tools" not in api.requests[0]
    assert "<text>" in await session.ok("load_skill", skill="summarize", arguments={"text": "x"})
    assert len(api.requests) == 1


async def test_subtasks_nest_to_the_limit(api, session):
    api.script = [uses(("delegate_skill", {"skill": "report", "task": "deeper"}))] * 4 + [says("done")]
    assert "with its subtasks" in await session.ok("delegate_skill", skill="report", task="go")
    offered = ["delegate_skill" in [tool["name"] for tool in request["tools"]] for request in api.requests[:4]]
    assert offered == [True, True, True, False]


async def test_a_cut_off_call_is_not_run_and_cut_off_text_is_continued(world, api, session):
    api.script = [
        Reply([], "max_tokens"),
        uses(MAKE, stop_reason="max_tokens"),
        says("One ", "max_tokens"),
        says("two ", "pause_turn"),
        says("three", "stop_sequence"),
    ]
    assert (await session.ok("delegate_skill", skill="report", task="go")).startswith("One two three\n")
    assert not (world.workspace / "report.txt").exists()


async def test_a_passing_failure_is_retried(api, session):
    api.script = [Failure(429, "rate_limit_error"), Failure(529, "overloaded_error"), says("At last.")]
    assert (await session.ok("delegate_skill", skill="report", task="go")).startswith("At last.")


@pytest.mark.parametrize(
    ("reply", "message"),
    [
        (Failure(429, "rate_limit_error"), "rate limit"),
        (Failure(529, "overloaded_error"), "overloaded"),
        (says("Half a", ending="cut"), "broke off.*Its last words:\nHalf a"),
        (says("Half a", ending="error"), "overloaded.*Half a"),
        (says("No.", "refusal"), "refused"),
        (says("", "model_context_window_exceeded"), "context is full"),
        (says("", "schema_enforcement_failed"), "schema_enforcement_failed"),
        (uses(("read_workspace_file", {})), "25 turns"),
        (uses(("read_workspace_file", {}), input_tokens=300_000), "500,000 tokens"),
    ],
)
async def test_a_failure_names_its_cause_and_what_was_finished(api, session, reply, message):
    api.script = [uses(MAKE), reply]
    text = await session.fails("delegate_skill", skill="report", task="go")
    assert re.search(message, text, re.DOTALL)
    assert "not undone: run_skill_script" in text
    assert "report.txt" in text


async def test_a_stream_that_only_pings_is_given_up(api, session, monkeypatch):
    monkeypatch.setattr(limits, "MODEL_SILENCE_SECONDS", 2)
    api.script = [says("Half a", ending="pings")]
    with anyio.fail_after(PATIENCE):
        text = await session.fails("delegate_skill", skill="report", task="go")
    assert "wrote nothing for 2 s" in text
    assert "Its last words:\nHalf a" in text
    assert await anyio.to_thread.run_sync(api.hung_up.wait, PATIENCE)


def test_a_bad_key_is_named_and_never_shown(world, api, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "wrong-dummy-key")
    done = world.run("call", "skill_summarize", "text=x", "--model", "m", status=1)
    assert "rejected the key" in done.stdout
    stored = "".join(path.read_text() for path in world.settings().state_dir.rglob("*.json"))
    assert "invalid key ***" in stored
    assert "wrong-dummy-key" not in done.stdout + done.stderr + stored


async def test_old_results_are_compacted_when_the_context_grows_or_overflows(api, session):
    read = ("read_skill_file", {"path": "guide.md"})
    too_long = Failure(400, "invalid_request_error", "prompt is too long")
    api.script = [uses(read), uses(read), uses(read, input_tokens=60_000), too_long, says("done")]
    await session.ok("delegate_skill", skill="report", task="go")
    assert [json.dumps(request).count("old result was removed") for request in api.requests] == [0, 0, 0, 1, 3]
    assert [json.dumps(request).count('"signature"') for request in api.requests] == [0, 1, 2, 0, 0]


async def test_thinking_is_sent_back_again_after_a_compaction(api, session):
    read = ("read_skill_file", {"path": "guide.md"})
    only_thinks = says("", "pause_turn")
    api.script = [uses(read), only_thinks, uses(read), uses(read, input_tokens=60_000), uses(read), says("done")]
    await session.ok("delegate_skill", skill="report", task="go")
    assert [json.dumps(request).count('"signature"') for request in api.requests] == [0, 1, 2, 3, 0, 1]


async def test_a_long_delegation_is_a_job_that_a_cancel_stops(api, session, monkeypatch):
    monkeypatch.setattr(limits, "JOB_AFTER_SECONDS", 0.2)
    api.script = [uses(MAKE), says("Thinking", ending="hang")]
    job = (await session.ok("delegate_skill", skill="report", task="go")).split()[1]
    assert await anyio.to_thread.run_sync(api.hanging.wait, PATIENCE)
    while not (result := await session.call("wait_for_job", job=job, cancel=True)).is_error:
        pass
    assert re.search("cancelled.*run_skill_script", result.content[0].text)
    assert await anyio.to_thread.run_sync(api.hung_up.wait, PATIENCE)


async def test_a_workflows_prompt_step_is_completed(world, api):
    write(world.skills / "w.yaml", "name: w\ndescription: d\nsteps:\n- {uses: write-poem, with: {topic: rain}}")
    api.script = [says("Drip.")]
    async with world.serve(model="m", skills=[str(world.skills), str(EXAMPLES)]) as session:
        assert await session.ok("skill_w") == "Drip.\n\nSteps of w: step1: ok."


def test_without_a_model_the_sdk_is_never_imported(world):
    done = world.run(
        "-X", "importtime", "-m", "skill_mcp_server", "call", "skill_summarize", "text=x", command=sys.executable
    )
    assert "<text>" in done.stdout
    assert "anthropic" not in done.stderr
    assert "--model" in world.run("call", "delegate_skill", status=1).stderr


def test_the_scripted_api_is_strict():
    use = {"role": "assistant", "content": [{"type": "tool_use", "id": "1"}]}
    tool = {"name": "a.b", "input_schema": {"anyOf": 1}}
    assert len(list(faults({"stream": True, "messages": [{"role": "user", "content": []}, use], "tools": [tool]}))) == 5


def test_the_scripted_api_rejects_thinking_after_a_changed_message():
    task = {"role": "user", "content": [{"type": "text", "text": "Go."}]}
    changed = {"role": "user", "content": [{"type": "text", "text": "Stop."}]}
    thought = {"role": "assistant", "content": [{"type": "thinking", "signature": signature({}, [task])}]}
    assert not list(faults({"stream": True, "messages": [task, thought]}))
    [fault] = faults({"stream": True, "messages": [changed, thought]})
    assert fault.startswith("messages.1: the thinking block")
