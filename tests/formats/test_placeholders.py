"""Tests Claude Code's placeholders in a skill's text."""

import re

import pytest

NAMED = "arguments: [base, repo]"
HINTED = "argument-hint: '[issue] [branch]'"


async def text_of(session, task):
    return (await session.ok("skill_k", task=task)).partition("\n\n---\nIts code cannot be run")[0]


@pytest.mark.parametrize(
    ("header", "body", "task", "expected"),
    [
        (NAMED, "Compare $base with $repo. First: $ARGUMENTS[0].", "main shop", "Compare main with shop. First: main."),
        ("arguments: base repo", "$repo|$base|$baseline|$other", "a b", "b|a|$baseline|$other"),
        ("arguments: a, a-b", "$a-b|$a", "1 2", "2|1"),
        ("arguments: [{name: base, required: true}]", "$base", "a", "a"),
        (NAMED, "$base|$repo|$ARGUMENTS[1]|$1", "a", "a||$ARGUMENTS[1]|$1"),
        (NAMED, "$base|$repo", "\"two words\" 'and more'", "two words|and more"),
        (NAMED, "$base|$repo", r"C:\new\table don't", r"C:\new\table|don't"),
        (NAMED, "$base|$repo", "$repo $ARGUMENTS", "$repo|$ARGUMENTS"),
        (NAMED, "$base|$repo", '"" --to="a b"', "|--to=a b"),
        (NAMED, r"\$base|\$ARGUMENTS|\$1.00|\$HOME|\\$base", "a", r"$base|$ARGUMENTS|$1.00|\$HOME|\\a"),
        (NAMED, "$base: for repo in *; do ls $repo; done", "a", "a: for repo in *; do ls $repo; done"),
        # No word of the task is lost.
        (NAMED, "$base|$repo", "a b and be brief", "a|b\n\nTask: a b and be brief"),
        ("", "$ARGUMENTS[0]|$ARGUMENTS", "a b", "a|a b"),
        # These are short for $ARGUMENTS[N].
        ("", "Port $0 from $1 to $2.", "Bar React Vue", "Port Bar from React to Vue."),
        ("", "$ARGUMENTS[0], then $1", "a b", "a, then b"),
        (HINTED, "```sh\ngh issue view $0\n```\nUse `$1`.", "7 dev", "```sh\ngh issue view 7\n```\nUse `dev`."),
        (
            "argument-hint: describe the product you want",
            "$0 free, $3 basic. $ARGUMENTS",
            "a b",
            "$0 free, $3 basic. a b",
        ),
        ("argument-hint: source target", "`cp $0 $1`", "a b", "`cp a b`"),
        (HINTED, "Fix $0 for $1.50, $1/month or $5.", "7", "Fix 7 for $1.50, $1/month or $5."),
        (
            HINTED,
            "Fix $0. In `awk '{print $0}'`, `$0` is a line.",
            "7",
            "Fix 7. In `awk '{print $0}'`, `$0` is a line.",
        ),
        (HINTED, "$0 $1: `awk '{print $1}'`", "a b", "a b: `awk '{print $1}'`"),
    ],
)
async def test_arguments_fill_their_placeholders(world, header, body, task, expected):
    world.skill("k", header=header, body=body)
    async with world.serve(read_only=True) as session:
        assert await text_of(session, task) == expected


@pytest.mark.parametrize(
    "body",
    [
        "It costs $1, or $2 for two.",
        "From $0 to $1,000.",
        "The jump from $1 to $0 matters more than that from $20 to $19.",
        "Price: $0/month",
        "The plan costs $0.",
        "It is $0 per seat.",
        "Saved: $0 of $X",
        '```sh\necho "$0 $1" \\$2\n```',
        "Run `echo $0`.",
    ],
)
async def test_money_and_shell_code_are_left_alone(world, body):
    world.skill("k", body=body)
    async with world.serve(read_only=True) as session:
        assert await text_of(session, "a b c") == f"{body}\n\nTask: a b c"


async def test_the_names_of_the_arguments_are_shown_to_whoever_gives_them(world):
    world.skill("k", header=NAMED)
    async with world.serve() as session:
        assert "[base] [repo]" in (await session.tools())["skill_k"].input_schema["properties"]["task"]["description"]


async def test_named_arguments_take_the_parameters_of_their_names(world):
    world.skill("k", header=f"{NAMED}\nparameters: {{repo: string, base: integer}}", body="$base|$repo")
    async with world.serve() as session:
        assert (await session.ok("skill_k", repo="my shop", base=7)).startswith("7|my shop\n\nArguments: ")


async def test_a_task_cannot_be_multiplied_past_the_limit(world):
    world.skill("k", header=NAMED, body="$base " * 200)
    async with world.serve() as session:
        assert "limit of 1 MiB" in await session.fails("skill_k", task="x" * 10_000)


async def test_the_variables_of_a_session_are_filled_in(world, monkeypatch):
    world.skill("k", body="${CLAUDE_SESSION_ID}|${CLAUDE_EFFORT}|${CLAUDE_PROJECT_DIR}")
    async with world.serve() as session:
        text = await session.ok("skill_k")
        assert text == await session.ok("skill_k")
    assert re.fullmatch(rf"[0-9a-f-]{{36}}\|high\|{world.workspace}", text)
    monkeypatch.setenv("CLAUDE_PROJECT_DIR", str(world.root))
    async with world.serve() as session:
        session_id, _effort, project = (await session.ok("skill_k")).split("|")
    assert session_id not in text
    assert project == str(world.root)


async def test_the_folder_for_a_plugins_data_can_be_written_and_lasts(world):
    world.skill("k", body="${CLAUDE_PLUGIN_DATA}")
    for code, printed in (("echo KEPT > '{}/note' && echo WRITTEN", "WRITTEN"), ("cat '{}/note'", "KEPT")):
        async with world.serve() as session:
            folder = await session.ok("skill_k")
            assert printed in await session.ok("run_skill_code", skill="k", language="bash", code=code.format(folder))
