import json

import pytest

from tests.support import EXAMPLES, write

ECHO = "import json, sys; print(json.dumps({'items': sys.argv[1:], 'stdin': sys.stdin.read()}))"


def workflow(world, steps, name="w", more=""):
    return write(
        world.skills / f"{name}.yaml",
        f"name: {name}\ndescription: Takes a few fixed steps in order.\n{more}\nsteps:\n{steps}",
    )


async def test_the_example_runs_with_no_model(world):
    async with world.serve(skills=[str(EXAMPLES)]) as session:
        late = await session.ok("run_workflow", skill="handle-late-order", arguments={"order_id": "A1002"})
        assert "accept 12.95 USD" in late
        assert "coupons/A1002.json" in late
        assert "coupon: skipped; apology: skipped" in await session.ok("skill_handle-late-order", order_id="A1001")
        assert "It takes: order_id (string)" in await session.ok("load_skill", skill="handle-late-order")
    async with world.serve(skills=[str(EXAMPLES)], read_only=True) as session:
        assert "This is a workflow" in await session.ok("skill_handle-late-order", order_id="A1003")
    assert not (world.workspace / "coupons/A1003.json").exists()


async def test_a_users_text_passes_unchanged_and_a_lone_expression_keeps_its_type(world):
    world.skill("echo", {"echo.py": ECHO})
    steps = """
  - {id: first, uses: run_skill_script, with: {skill: echo, script: echo.py, args: ["{{ text }}", 1.10, "n={{ n }}"]}}
  - {id: second, uses: run_skill_script, with: {skill: echo, script: echo.py, args: "{{ steps.first.json.items }}", stdin: "{{ absent }}"}}
output: {items: "{{ steps.second.json.items }}", n: "{{ n + 1 }}", ok: "{{ steps.first.ok }}"}"""
    workflow(world, steps, more="parameters: {text: {}, n: {default: 1}, absent: {}}")
    text = "{{ 7 * 7 }} {% if %} $(touch x); `id` \"'\n"
    async with world.serve() as session:
        output = json.loads((await session.ok("skill_w", text=text)).partition("\n\nSteps")[0])
    assert output == {"items": [text, "1.10", "n=1"], "n": 2, "ok": True}


async def test_a_failed_step_stops_the_run_and_the_result_shows_what_ran(world):
    steps = """
  - {id: wrote, uses: write_workspace_file, with: {path: a, content: a}}
  - {id: tolerated, uses: nothing, continue_on_error: true}
  - {id: skipped, if: "{{ steps.tolerated.ok }}", uses: nothing}
  - {id: broke, uses: read_workspace_file, with: {path: missing}}
  - {id: never, uses: write_workspace_file, with: {path: b, content: b}}"""
    workflow(world, steps)
    async with world.serve() as session:
        text = await session.fails("skill_w")
    assert "There is no file" in text
    assert 'wrote: ok; tolerated: failed (No tool "nothing".' in text
    assert "skipped: skipped; broke: failed; never: not run. Those that ran are not undone" in text
    assert not (world.workspace / "b").exists()


async def test_without_a_model_a_prompt_step_gives_instructions_from_the_workflows_own_source(world):
    for source in ("first", "second"):
        write(world.skills / source / "p.yaml", f"name: p\ndescription: d\nprompt: Say {source}.")
    workflow(world, "- uses: p").rename(world.skills / "second/w.yaml")
    for prefix in ("", "team="):
        async with world.serve(skills=[str(world.skills / "first"), f"{prefix}{world.skills}/second"]) as session:
            text = await session.ok("run_workflow", skill="team-w" if prefix else "w")
        assert text.startswith("Say second.")
        assert "instructions for you" in text


async def test_instructions_that_the_output_leaves_out_still_reach_the_caller(world):
    write(world.skills / "p.yaml", "name: p\ndescription: d\nprompt: Say hello.")
    workflow(world, "- {id: a, uses: p}\noutput: '{% for name, step in steps.items() %}{{ name }} ran{% endfor %}'")
    async with world.serve() as session:
        text = await session.ok("skill_w")
    assert text.startswith("a ran")
    assert text.endswith("instructions for you. Carry them out.\nSay hello.")


async def test_a_mistyped_step_id_runs_nothing(world):
    workflow(
        world,
        "- {id: save, uses: write_workspace_file, with: {path: a, content: a}}\n- {if: steps.saev.ok, uses: search_skills}",
    )
    async with world.serve() as session:
        assert "Nearest: save" in await session.fails("skill_w")
    assert not world.workspace.exists()


async def test_nesting_and_steps_are_limited_in_all(world):
    workflow(world, "- uses: loop", name="loop")
    workflow(world, "- uses: read_workspace_file\n" * 60, name="sixty")
    workflow(world, "- uses: sixty\n" * 2, name="twice")
    async with world.serve() as session:
        assert "at most 4 deep" in await session.fails("skill_loop")
        assert "limit of 100 steps" in await session.fails("skill_twice")


async def test_a_step_gets_only_the_grants_that_both_skills_hold(world, monkeypatch):
    monkeypatch.setenv("SHOP_KEY", "1")
    world.skill("shop", {"a.py": "import os; os.environ['SHOP_KEY']"})
    workflow(world, "- {uses: run_skill_script, with: {skill: shop, script: a.py}}")
    for holders, allowed in ((["shop"], False), (["w"], False), (["shop", "w"], True)):
        async with world.serve(allow_env=[f"{name}:SHOP_KEY" for name in holders]) as session:
            result = await session.call("skill_w")
        assert result.is_error != allowed
        assert allowed or all(f"grant {name} --env SHOP_KEY" in result.content[0].text for name in ("w", "shop"))


@pytest.mark.parametrize(
    ("steps", "finding"),
    [
        ("- uses: run_skil_script", 'w.yaml:5: error: The step step1 uses "run_skil_script"'),
        ("- {uses: load_skill, with: {skill: nope}}", 'No skill "nope"'),
        (
            "- {uses: search_skills, if: steps.b.ok}\n- {id: b, uses: search_skills}",
            "w.yaml:5: error: The step b has not run",
        ),
        ("- uses: search_skills\noutput: '{{ steps.c.text }}'", 'w.yaml:6: error: There is no step "c"'),
        ("- {uses: search_skills, with: {query: '{{ typo }}'}}", "no parameter declares"),
        ("- {uses: run_workflow, with: {skill: other}}", "in a cycle"),
        ("- {use: search_skills}", "Nearest: uses"),
        ("- {uses: a, if: 'x >'}", "template is invalid"),
        ("- {id: a, uses: a}\n- {id: a, uses: a}", "w.yaml:6: error: Two steps"),
    ],
)
def test_check_finds_what_would_fail(world, steps, finding):
    workflow(world, steps)
    workflow(world, "- uses: w", name="other")
    assert finding in world.run("check", world.skills, status=1).stdout


COPY = """
  - {id: read, uses: read_workspace_file, with: {path: original}}
  - {id: write, uses: write_workspace_file, with: {path: copy, content: "{{ steps.read.text }}"}}"""


@pytest.mark.parametrize("text", ["", "A line, é.\r\n" * 400_000], ids=["empty", "5 MB"])
async def test_a_step_gets_the_whole_of_a_file(world, text):
    write(world.workspace / "original", text.encode())
    workflow(world, COPY)
    async with world.serve() as session:
        await session.ok("skill_w")
    assert (world.workspace / "copy").read_bytes() == text.encode()


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"text " * 2_000_000, "reads at most 8 MiB"),
        (bytes(100), "is not text"),
        ("héllo\n".encode() * 20_000 + b"\xff", "has bytes that are not utf-8"),
        (b"image: postgres", "holds a granted secret"),
    ],
    ids=["large", "binary", "damaged", "masked"],
)
async def test_a_file_that_cannot_be_passed_on_exactly_stops_the_workflow(world, monkeypatch, data, cause):
    monkeypatch.setenv("DB_USER", "postgres")
    write(world.workspace / "original", data)
    workflow(world, COPY.replace("steps.read.text", "steps['read'].text"))
    async with world.serve(allow_env=["DB_USER"]) as session:
        assert cause in await session.fails("skill_w")
    assert not (world.workspace / "copy").exists()


async def test_long_instructions_in_the_notes_can_be_read_to_their_end(world):
    world.skill("long", body="A step to follow.\n" * 5000 + "The last step.")
    workflow(world, "- uses: long\noutput: done")
    async with world.serve() as session:
        text = await session.ok("skill_w")
    [saved] = (world.workspace / "run-output").iterdir()
    assert f"The whole output is in {saved}" in text
    assert saved.read_text().endswith("The last step.")


async def test_a_step_gets_the_whole_of_a_skills_file_too(world):
    world.skill("a", {"original": "A line.\n" * 200_000})
    workflow(world, COPY.replace("read_workspace_file, with: {", "read_skill_file, with: {skill: a, "))
    async with world.serve() as session:
        await session.ok("skill_w")
    assert (world.workspace / "copy").stat().st_size == 1_600_000
