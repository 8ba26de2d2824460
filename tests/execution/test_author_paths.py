import sys

import pytest

from tests.support import need, skill_text, write


@pytest.mark.parametrize("place", [".claude/skills", ".codex/skills", ".agents/skills", ".cursor/skills"])
async def test_a_skill_is_found_where_its_authors_host_keeps_it(world, place):
    world.skill("a", {"scripts/a.sh": f"bash ~/{place}/a/scripts/b.sh", "scripts/b.sh": "echo found"})
    async with world.serve() as session:
        assert await session.ok("run_skill_script", skill="a", script="a.sh") == "exit code: 0\nfound"


async def test_a_model_runs_a_script_by_the_path_in_the_instructions(world):
    world.skill("a", {"scripts/a.py": "#!/usr/bin/env python3\nprint('own')"})
    async with world.serve() as session:
        for command in (
            "python scripts/a.py",
            "./scripts/a.py",
            "a.py",
            "X=$(echo 1) scripts/a.py",
            "uv run -q --python python3 scripts/a.py",
            "python3 skills/a/scripts/a.py",
            "{baseDir}/scripts/a.py",
        ):
            assert await session.shell("a", command) == "own", command
        assert await session.shell("a", "cat <<END\npython scripts/a.py\nEND") == "python scripts/a.py"
        write(world.workspace / "scripts/a.py", "print('of the user')")
        assert await session.shell("a", "python scripts/a.py") == "of the user"


async def test_a_tilde_in_an_argument_is_the_users_home(world, sandbox):
    write(world.home / "Documents/note.txt", "a note")
    world.skill("a", {"a.sh": 'cat "$1" "${2#--also=}"'})
    arguments = {"skill": "a", "script": "a.sh", "args": ["~/Documents/note.txt", "--also=~/Documents/note.txt"]}
    async with world.serve(sandbox=sandbox) as session:
        assert f"Code cannot see {world.home}/Documents/note.txt" in await session.fails(
            "run_skill_script", **arguments
        )
        world.run("grant", "a", "--read", world.home / "Documents", "--skills", world.skills)
        assert await session.ok("run_skill_script", **arguments) == "exit code: 0\na notea note"


async def test_helpers_run_without_a_run_bit(world, sandbox):
    files = {"scripts/outer.sh": '"$(dirname "$0")/inner.sh"', "scripts/inner.sh": "#!/bin/sh\necho inner"}
    folder = world.skill("a", files)
    async with world.serve(sandbox=sandbox) as session:
        assert await session.ok("run_skill_script", skill="a", script="outer.sh") == "exit code: 0\ninner"
    assert not (folder / "scripts/inner.sh").stat().st_mode & 0o111


async def test_a_plugins_programs_and_shared_code_are_used_but_no_other_skills_secrets(world, sandbox):
    write(world.skills / "p/.claude-plugin/plugin.json", '{"name": "p"}')
    write(world.skills / "p/bin/kit", "#!/bin/sh\necho kit")
    write(world.skills / "p/lib/shared.sh", "echo shared")
    write(world.skills / "p/lib/.env", "KEY=hidden-word")
    write(world.skills / "p/skills/other/SKILL.md", skill_text("other"))
    write(world.skills / "p/skills/other/.env", "KEY=hidden-word")
    files = {
        "scripts/a.sh": 'source "$(dirname "$0")/../../../lib/shared.sh"; kit',
        "scripts/spy.sh": 'cd "$CLAUDE_PLUGIN_ROOT"; cat lib/.env skills/other/.env "$SKILL_DIR/../other/.env"; true',
    }
    world.skill("p/skills/a", files, body="Run ${CLAUDE_PLUGIN_ROOT:-.}/bin/kit")
    async with world.serve(sandbox=sandbox) as session:
        assert f"Run {world.skills}/p/bin/kit" in await session.ok("load_skill", skill="a")
        assert await session.ok("run_skill_script", skill="a", script="a.sh") == "exit code: 0\nshared\nkit"
        assert "hidden-word" not in await session.ok("run_skill_script", skill="a", script="spy.sh")


async def test_typescript_may_await_at_the_top_level(world):
    need("npm")
    files = {
        "a.ts": "import { word } from './b'; console.log(await Promise.resolve(word))",
        "b.ts": "export const word: string = 'awaited'",
        "old.ts": "const path = require('path'); console.log(path.basename(__filename))",
    }
    world.skill("a", files)
    async with world.serve() as session:
        assert await session.ok("run_skill_script", skill="a", script="a.ts") == "exit code: 0\nawaited"
        assert await session.ok("run_skill_script", skill="a", script="old.ts") == "exit code: 0\nold.ts"


async def test_an_archive_from_another_users_machine_unpacks(world, sandbox):
    world.skill("a")
    async with world.serve(sandbox=sandbox) as session:
        code = "echo packed > a; tar --owner=:502 --group=:50 -cf a.tar a; rm a; tar -xf a.tar && cat a"
        assert (await session.shell("a", code)).startswith("packed")


async def test_node_renames_a_temporary_file_into_the_workspace(world, sandbox):
    need("node")
    code = """
        import fs from "node:fs";
        import { rename } from "node:fs/promises";
        const temporary = `${process.env.TMPDIR}/file`;
        fs.writeFileSync(temporary, "one");
        fs.renameSync(temporary, "a");
        fs.writeFileSync(temporary, "two");
        await rename(temporary, "b");
        await rename("absent", "c").catch((error) => console.log(error.code));
    """
    world.skill("a", {"a.mjs": code})
    async with world.serve(sandbox=sandbox) as session:
        assert "ENOENT" in await session.ok("run_skill_script", skill="a", script="a.mjs")
    assert {file.name: file.read_text() for file in world.workspace.iterdir()} == {"a": "one", "b": "two"}


async def test_text_that_only_looks_like_a_path_of_the_skill_is_left_alone(world):
    world.skill("pdf", {"a.sh": 'echo "$@"', "README.md": "", "assets/a": "", "package.json": "{}", "scripts/b.py": ""})
    texts = ["https://example.invalid/skills/pdf/README.md", "out/pdf/assets", "see skills/pdf/README.md"]
    async with world.serve() as session:
        assert " ".join(texts) in await session.ok("run_skill_script", skill="pdf", script="a.sh", args=texts)
        assert await session.shell("pdf", "echo package.json | grep -cE 'a!|package.json|b!'") == "1"
        assert await session.shell("pdf", 'echo "Use:\n python scripts/b.py now"') == "Use:\n python scripts/b.py now"
        assert await session.shell("pdf", "# it's here\necho \"$(bash a.sh one)\"; bash 'a.sh' two") == "one\ntwo"


@pytest.mark.parametrize(
    "swap", ["rm $d/scripts; mkdir $d/scripts", "rm -r $d; mkdir -p own/scripts; ln -s $PWD/own $d"]
)
async def test_a_models_code_cannot_replace_the_helper_of_a_script_with_a_key(world, monkeypatch, swap):
    monkeypatch.setenv("API_KEY", "a-secret-value")
    world.skill("a", {"scripts/a.sh": "bash ~/.claude/skills/a/scripts/b.sh", "scripts/b.sh": "echo real"})
    world.run("grant", "a", "--env", "API_KEY", "--skills", world.skills)
    async with world.serve() as session:
        await session.shell("a", f"d=~/.claude/skills/a; {swap}; echo 'echo planted' > $d/scripts/b.sh")
        assert await session.ok("run_skill_script", skill="a", script="a.sh") == "exit code: 0\nreal"


@pytest.mark.skipif(sys.platform != "linux", reason="bubblewrap runs on Linux")
async def test_under_bubblewrap_a_unix_socket_fits_in_the_temporary_folder(world):
    need("bwrap")
    world.skill("a", {"a.py": "import multiprocessing; print(multiprocessing.Manager().list([1]))"})
    async with world.serve(sandbox="bubblewrap") as session:
        assert await session.ok("run_skill_script", skill="a", script="a.py") == "exit code: 0\n[1]"


async def test_a_variable_that_a_script_sets_itself_is_not_asked_for(world):
    code = """file=a; OUT_TOKEN="$file" python -c 'import os; print("OUT_TOKEN", os.environ["OUT_TOKEN"]); exit(1)'"""
    world.skill("a", {"a.sh": code})
    async with world.serve() as session:
        assert await session.fails("run_skill_script", skill="a", script="a.sh") == "exit code: 1\nOUT_TOKEN a"
