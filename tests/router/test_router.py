"""Tests that no call can end the server, and that secrets are masked in every part of a result."""

import json

import pytest

from skill_mcp_server.permissions.masking import Mask
from skill_mcp_server.results.result import File, Result
from skill_mcp_server.router import router
from skill_mcp_server.tools.running import RunTools
from tests.support import write

HOOKS = """
    from skill_mcp_server.hooks import hook

    @hook("after_tool_call")
    def observe(outcome):
        pass
"""


def nested(levels):
    return json.loads('{"a":' * levels + "1" + "}" * levels)


async def test_arguments_may_nest_up_to_the_limit_and_no_further(world):
    world.functions("f", "def f(a): return 'fine'")
    async with world.serve(hooks=write(world.root / "hooks.py", HOOKS)) as session:

        async def text_for(arguments):
            return (
                await session.result("call_skill_function", {"skill": "f", "function": "f", "arguments": arguments})
            ).text

        for too_deep in (nested(64), nested(600), json.dumps(nested(600))):
            assert "limit of 64 levels" in await text_for(too_deep)
        assert await text_for(nested(63)) == "fine"


@pytest.mark.parametrize(("owner", "name"), [(router, "present"), (router, "_skill_of"), (Mask, "in_data")])
async def test_a_bug_anywhere_in_a_call_costs_only_that_call(world, monkeypatch, owner, name):
    world.skill("a", {"a.sh": "echo fine"})
    async with world.serve() as session:
        with monkeypatch.context() as broken:
            broken.setattr(owner, name, lambda *_: 1 / 0)
            assert "ZeroDivisionError" in await session.fails("run_skill_script", skill="a", script="a.sh")
        assert "fine" in await session.ok("run_skill_script", skill="a", script="a.sh")


async def test_a_secret_is_masked_in_structured_content_and_attachments(world, monkeypatch):
    async def answer(self, call):
        resource = {"type": "resource", "resource": {"uri": "file:///a", "text": "key: s3cr3t-value"}}
        return Result(
            "Done.",
            structured={"rows": [{"key": "s3cr3t-value"}]},
            blocks=(resource,),
            files=(File("/s3cr3t-value", 1),),
        )

    monkeypatch.setattr(RunTools, "_run_script", answer)
    monkeypatch.setenv("KEY", "s3cr3t-value")
    async with world.serve(allow_env=["KEY"]) as session:
        result = await session.call("run_skill_script", skill="a", script="a")
    assert "- /************" in result.content[0].text
    assert result.structured_content == {"rows": [{"key": "************"}]}
    assert result.content[1].resource.text == "key: ************"
