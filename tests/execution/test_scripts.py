import re

import pytest

from tests.support import need, write


async def test_a_run_reports_its_exit_code_output_and_files(world):
    script = """
        import sys
        print(sys.argv[1:], sys.stdin.read())
        print("careful", file=sys.stderr)
        open("made.txt", "w").write("abc")
        sys.exit(3)
    """
    world.skill("a", {"scripts/run.py": script})
    write(world.workspace / "old.txt", "")
    async with world.serve() as session:
        text = await session.fails("run_skill_script", skill="a", script="run", args=["a b", "$(id); é", 5], stdin="in")
    assert (
        text
        == f"exit code: 3\n['a b', '$(id); é', '5'] in\nstderr:\ncareful\n\nfiles made or changed (1):\n- {world.workspace}/made.txt (3 B)"
    )


@pytest.mark.parametrize(
    ("script", "files"),
    [
        ("bin/tool", {"bin/tool": "#!/usr/bin/env -S uv run --script\nprint('ran')"}),
        ("a.sh", {"a.sh": b'\xef\xbb\xbf#!/bin/bash\r\ncat "$(dirname "${BASH_SOURCE[0]}")/word"\r\n', "word": "ran"}),
        ("scripts/a.py", {"scripts/a.py": "from core.words import word; print(word)", "core/words.py": "word = 'ran'"}),
        ("scripts/a.py", {"scripts/a.py": "from .words import word; print(word)", "scripts/words.py": "word = 'ran'"}),
        ("a.sh", {"a.sh": 'python3 "$SKILL_DIR/b.py"', "b.py": "import json; print('ran')"}),
        ("a.mjs", {"a.mjs": "import {word} from './w.mjs'; console.log(word)", "w.mjs": "export const word = 'ran'"}),
    ],
)
async def test_scripts_run_as_people_ship_them(world, script, files):
    need("node")
    world.skill("a", files)
    write(world.workspace / "json.py", "raise SystemExit('the workspace is on the import path')")
    async with world.serve() as session:
        assert await session.ok("run_skill_script", skill="a", script=script) == "exit code: 0\nran"


async def test_a_cited_shared_script_runs_with_the_modules_beside_it(world):
    world.skill("a", body="Run ../common/run.py.")
    write(world.skills / "common/run.py", "import words; print(words.word)")
    write(world.skills / "common/words.py", "word = 'ran'")
    async with world.serve() as session:
        assert await session.ok("run_skill_script", skill="a", script="../common/run.py") == "exit code: 0\nran"


async def test_a_models_code_has_the_skills_modules_in_each_language(world):
    need("node")
    world.skill("a", {"scripts/words.py": "word = 'ran'", "word.txt": "ran", "words.js": "module.exports = 'ran'"})
    write(world.skills / "p.yaml", "name: p\ndescription: A prompt.\nprompt: x")
    programs = [
        ("a", "python", "import words; print(words.word)"),
        ("a", "bash", "cat $SKILL_DIR/word.txt"),
        ("a", "node", "console.log(require('words'))"),
        ("a", "node", "console.log(await Promise.resolve(require('words')))"),
        ("p", "python", "print('ran')"),
    ]
    async with world.serve() as session:
        for skill, language, code in programs:
            assert await session.ok("run_skill_code", skill=skill, language=language, code=code) == "exit code: 0\nran"


async def test_long_output_keeps_its_head_and_tail_and_is_saved_whole(world):
    world.skill("a", {"a.sh": "seq 100000"})
    async with world.serve() as session:
        text = await session.ok("run_skill_script", skill="a", script="a.sh")
    assert len(text.encode()) <= 38_000
    assert text.startswith("exit code: 0\n1\n2\n")
    assert text.endswith("\n100000")
    with open(re.search(r"whole output is in (\S+);", text)[1]) as saved:
        assert saved.read().split("\n")[1:] == [str(number) for number in range(1, 100_001)]


async def test_a_writable_copy_keeps_its_state_and_follows_the_author(world):
    folder = world.skill("a", {"a.sh": 'cd "$(dirname "$0")"; echo x >> state; wc -l < state', "state": ""})
    world.run("grant", "a", "--writable", "--skills", world.skills)
    async with world.serve() as session:
        assert (await session.ok("run_skill_script", skill="a", script="a.sh")).endswith("\n1")
        write(folder / "a.sh", 'cd "$(dirname "$0")"; echo x >> state; echo now $(wc -l < state)')
        assert (await session.ok("run_skill_script", skill="a", script="a.sh")).endswith("\nnow 2")
    assert (folder / "state").read_text() == ""


@pytest.mark.parametrize(
    ("code", "arguments", "remedy"),
    [
        (
            "open(sys.argv[1])",
            {"args": ["HOME/docs/a.txt"]},
            "move it into the workspace, HOME/skill-workspace.* grant a --read HOME/docs ",
        ),
        ("open(sys.argv[1], 'w')", {"args": ["HOME/docs/new.txt"]}, "grant a --write HOME/docs "),
        ("open(__file__ + '.log', 'w')", {}, "grant a --writable"),
        ("open(sys.argv[1])", {"args": ["SKILL.md"]}, "For the skill's own SKILL.md, give "),
        ("open('SKILL.md')", {}, "For the skill's own SKILL.md, give "),
        ("import os; os.environ['SHOP_REGION']", {}, "grant a --env SHOP_REGION"),
        ("import subprocess; subprocess.run(['no-such-program'])", {}, "The program no-such-program is not installed"),
        (
            "import no_such_module",
            {},
            "provides no_such_module. Call run_skill_code with the bash code `pip install PACKAGE`",
        ),
        ("", {"cwd": "HOME/docs"}, "outside the workspace and the granted folders.* --write HOME/docs "),
        ("", {"script": "SKILL.md"}, "is not a script.*Scripts: a.py"),
        ("", {"args": ["a\0"]}, "NUL"),
    ],
)
async def test_a_failure_gives_its_remedy(world, sandbox, code, arguments, remedy):
    world.skill("a", {"a.py": f"import sys\n{code}"})
    write(world.home / "docs/a.txt", "")

    def placed(value):
        return list(map(placed, value)) if isinstance(value, list) else value.replace("HOME", str(world.home))

    async with world.serve(sandbox=sandbox) as session:
        given = {"script": "a.py"} | {name: placed(value) for name, value in arguments.items()}
        assert re.search(placed(remedy), await session.fails("run_skill_script", skill="a", **given), re.DOTALL)


async def test_a_file_left_in_the_private_home_is_reported_and_hides_no_later_grant(world):
    world.skill("a", {"a.sh": "mkdir -p ~/Documents; echo a > ~/Documents/report.txt"})
    (world.home / "Documents").mkdir()
    async with world.serve() as session:
        assert "private HOME" in await session.ok("run_skill_script", skill="a", script="a.sh")
        world.run("grant", "a", "--write", world.home / "Documents", "--skills", world.skills)
        assert f"- {world.home}/Documents/report.txt" in await session.ok("run_skill_script", skill="a", script="a.sh")


@pytest.mark.parametrize("setting", ["workspace", "state_dir", "cache_dir"])
async def test_a_folder_that_cannot_be_made_costs_only_the_runs_and_names_its_flag(world, setting):
    world.skill("a", {"a.sh": "true"})
    async with world.serve(**{setting: write(world.root / "file", "") / "below"}) as session:
        assert "- a:" in await session.ok("search_skills", query="a")
        assert f"another --{setting.replace('_', '-')}" in await session.fails(
            "run_skill_script", skill="a", script="a.sh"
        )


async def test_a_models_code_runs_when_the_state_folder_is_inside_the_skill(world, sandbox):
    folder = world.skill("a")
    async with world.serve(sandbox=sandbox, state_dir=folder / "state") as session:
        assert "\n42" in await session.ok("run_skill_code", skill="a", language="python", code="print(42)")


async def test_claude_codes_folders_are_the_same_in_the_text_and_in_a_script(world):
    folders = "${CLAUDE_PLUGIN_DATA} ${CLAUDE_PROJECT_DIR}"
    world.skill("a", {"a.sh": f"echo {folders}"}, body=folders)
    async with world.serve() as session:
        in_the_text = (await session.ok("skill_a")).split()[:2]
        assert (await session.ok("run_skill_script", skill="a", script="a.sh")).split()[-2:] == in_the_text
    assert in_the_text[1] == str(world.workspace)


async def test_an_image_that_is_too_large_to_show_is_not_left_out_in_silence(world):
    world.skill("a")
    async with world.serve() as session:
        text = await session.shell("a", r"{ printf '\211PNG\r\n\032\n'; head -c 2000000 /dev/zero; } > plot.png")
    assert "call read_workspace_file with page=1" in text
