"""Every result fits what hosts pass on, and a model that follows its directions gets all of the rest."""

import json
import re
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from skill_mcp_server.results.page_size import PageSize
from tests.support import REPOSITORY, write

# The strictest of the hosts: Codex and Gemini CLI for size, opencode for lines.
MOST_BYTES, MOST_LINES = 40_000, 2_000
MORE = re.compile(r"\n\[There is more\. To read on.*offset=(\d+)\.\]")
SAVED = re.compile(r"\n\[.*output is in (.+); to read on, call read_workspace_file with that path and offset=(\d+)\.\]")

TEXTS = {
    "prose": "".join(f"{number} Check the date against the policy, and write it down.\n" for number in range(3000)),
    "short lines": "".join(f"{number}\n" for number in range(9000)),
    "one line": "word " * 30_000 + "end\n",
    "Chinese": "".join(f"{number} 整理发票并生成报告，然后核对日期。\n" for number in range(3000)),
}


def whole(text):
    assert len(text.encode()) <= MOST_BYTES
    assert text.count("\n") < MOST_LINES
    return text


async def read_on(session, tool, offset=0, **arguments):
    text = whole(await session.ok(tool, **arguments, offset=offset))
    if more := MORE.search(text):
        return text[: more.start()] + await read_on(session, tool, int(more[1]), **arguments)
    return text


async def with_the_rest(session, text):
    """What a model has read once it has followed the mark in `text`."""
    mark = SAVED.search(whole(text))
    return text[: mark.start()] + await read_on(session, "read_workspace_file", int(mark[2]), path=mark[1])


@pytest.mark.parametrize("kind", TEXTS)
async def test_pages_and_output_arrive_whole(world, kind):
    text = TEXTS[kind]
    world.skill("long", body=text)
    world.skill("a", {"long.txt": text.encode(), "show.sh": "cat $SKILL_DIR/long.txt"})
    async with world.serve() as session:
        assert await read_on(session, "load_skill", skill="long") == text.strip()
        assert await read_on(session, "read_skill_file", skill="a", path="long.txt") == text
        output = await session.ok("run_skill_script", skill="a", script="show.sh")
        assert output.endswith(text[-100:-1])
        assert await with_the_rest(session, output) == f"exit code: 0\n{text[:-1]}"


async def test_long_listings_arrive_whole(world):
    names = [f"{number:04}" for number in range(2500)]
    for name in names:
        write(world.workspace / name, "")
    functions = "".join(f'def f{name}(x: int):\n    """Does {name}."""\n' for name in names[:1000])
    world.functions("many", functions)
    async with world.serve() as session:
        assert re.findall(r"(?m)^- (\d+)", await read_on(session, "read_workspace_file")) == names
        assert re.findall(r"(?m)^- f(\d+)", await read_on(session, "load_skill", skill="many")) == names[:1000]


async def test_the_instructions_in_a_workflows_notes_arrive_whole(world):
    world.skill("long", body=TEXTS["prose"])
    write(world.skills / "flow.yaml", "name: flow\ndescription: A flow.\nsteps:\n  - uses: skill_long\noutput: Done.")
    async with world.serve() as session:
        text = await with_the_rest(session, await session.ok("skill_flow"))
    assert text.startswith("Done.\n\nSteps of flow")
    assert text.endswith(TEXTS["prose"].strip())


async def test_a_search_that_is_too_long_keeps_its_best_hits_and_says_so(world):
    for number in range(120):
        world.skill(f"s{number}", description=f"invoices {number} " + "整理发票" * 100)
    async with world.serve(read_only=True) as session:
        text = whole(await session.ok("search_skills", query="invoices", limit=500))
    shown = len(re.findall(r"(?m)^- s\d+: invoices.*…$", text))
    assert f"{100 - shown} more lines did not fit" in text
    assert "at most 100 hits" in text


async def test_files_that_are_not_named_are_counted(world):
    world.skill("a", {"make.sh": "for n in $(seq 60); do mkdir $n; touch $n/file; done"})
    async with world.serve() as session:
        text = await session.ok("run_skill_script", skill="a", script="make.sh")
    assert "- 10 more files in other folders\nTo see their names, call read_workspace_file" in text


async def test_an_upstreams_attachments_that_a_host_would_cut_are_saved(world):
    command = {
        "command": sys.executable,
        "args": [str(REPOSITORY / "tests/upstream/sample_server.py"), "stdio", "modern"],
    }
    upstream = write(world.root / "mcp.json", json.dumps({"mcpServers": {"db": command}}))
    async with world.serve(upstream=upstream) as session:
        result = await session.call("mcp_db_query_database", sql="huge")
        [content] = result.content
        structured, resource = re.findall(r"Call read_workspace_file for (.+)\]", content.text)
        assert result.structured_content is None
        assert json.loads(await read_on(session, "read_workspace_file", path=structured)) == {
            "rows": ["a row"] * 10_000
        }
        assert await read_on(session, "read_workspace_file", path=resource) == "a row\n" * 10_000


def test_the_page_size_is_a_setting(world):
    world.skill("long", body=TEXTS["short lines"])
    load = ("call", "skill_long", "--skills", world.skills, "--page-size")
    assert world.run(*load, 200_000).stdout == TEXTS["short lines"]
    assert 2000 < len(world.run(*load, 4000).stdout) <= 4000
    assert "from 4000 to 400000" in world.run(*load, 10, status=2).stderr


@given(st.text("a\n文😀"), st.integers(4, 40), st.integers(2, 6))
def test_a_head_and_a_tail_are_parts_that_fit(text, size, lines):
    room = PageSize(size=size, lines=lines)
    head, tail = room.head(text), room.tail(text)
    assert text.startswith(head)
    assert text.endswith(tail)
    assert room.holds(head)
    assert room.holds(tail)
    assert bool(head) == bool(text)


async def test_the_way_on_from_a_skills_own_tool_spells_out_the_call(world):
    world.skill("long", body="".join(f"{number} $ARGUMENTS\n" for number in range(3000)))
    async with world.serve() as session:
        first = await session.ok("skill_long", task="rain")
        way_on = re.search(r"\n\[.* call (\w+) with skill=(\w+), arguments=(.*) and offset=(\d+)", first)
        rest = await read_on(session, way_on[1], int(way_on[4]), skill=way_on[2], arguments=json.loads(way_on[3]))
    assert first[: way_on.start()] + rest == "\n".join(f"{number} rain" for number in range(3000))
