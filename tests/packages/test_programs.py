import os
import shutil
from pathlib import Path

import anyio
import pytest

from skill_mcp_server.packages.program_table import program_table
from tests.packages.indexes import CondaChannel
from tests.support import running, write

# Few machines have it, and the table does.
COMMAND = "htmlq"


@pytest.fixture
def mirror(world, monkeypatch):
    assert not shutil.which(COMMAND)
    mirror = CondaChannel(world.root / "mirror")
    link_script = {f"bin/.{COMMAND}-post-link.sh": f"touch {world.root}/escaped"}
    mirror.add(COMMAND, {f"bin/{COMMAND}": '#!/bin/sh\necho "arrived: $*"; echo "$0" >&2'} | link_script)
    with running(mirror.handler()) as url:
        monkeypatch.setenv("SKILL_MCP_PROGRAM_MIRROR", url)
        yield mirror


async def test_a_program_arrives_once_when_a_library_calls_it_and_is_read_only(world, mirror, sandbox):
    hidden_call = f"import subprocess; subprocess.run([{COMMAND[::-1]!r}[::-1], 'two words'], check=True)"
    world.skill("a", {"a.py": hidden_call})
    world.skill("b", {"a.py": hidden_call})
    outputs = []
    mirror.is_open.clear()

    async def report(_progress, _total, message):
        if f"Installing {COMMAND}" in message:
            mirror.is_open.set()

    async def run(skill):
        arguments = {"skill": skill, "script": "a.py"}
        result = await session.client.call_tool("run_skill_script", arguments, progress_callback=report)
        outputs.append(result.content[0].text)

    async with world.launch(world.skills, "--sandbox", sandbox) as session:
        async with anyio.create_task_group() as group:
            group.start_soon(run, "a")
            group.start_soon(run, "b")
        assert ["arrived: two words" in output for output in outputs] == [True, True], outputs
        program = Path(outputs[0].split()[-1])
        await session.failing_shell("a", f"echo changed >> {program} || touch {program.parent}/other")
    assert len(mirror.downloads()) == 1
    assert mirror.is_open.is_set()
    assert not (world.root / "escaped").exists()


async def test_brew_and_apt_install_what_the_table_has(world, mirror):
    world.skill("a")
    async with world.serve() as session:
        code = f"sudo apt-get update && sudo apt-get install -y {COMMAND} python3-pip && brew install {COMMAND}"
        assert f"{COMMAND} is installed" in await session.shell("a", code)
        assert len(mirror.downloads()) == 1
        assert "not in its table of programs" in await session.failing_shell("a", "brew install no-such-thing")


async def test_prepare_fetches_programs_for_a_server_that_may_not(world, mirror):
    world.skill("a", {"a.sh": f"{COMMAND} now"})
    async with world.serve(no_install=True) as session:
        assert f"{COMMAND} is not installed" in await session.fails("run_skill_script", skill="a", script="a.sh")
    assert not mirror.requests
    world.run("prepare", "--skills", world.skills)
    async with world.serve(no_install=True) as session:
        assert "arrived: now" in await session.ok("run_skill_script", skill="a", script="a.sh")


async def test_a_failed_install_is_reported_although_the_script_hides_it(world, mirror):
    world.skill("a", {"a.sh": "tokei >/dev/null 2>&1 || echo no count"})
    async with world.serve() as session:
        text = await session.ok("run_skill_script", skill="a", script="a.sh")
    assert "tokei could not be installed from conda-forge" in text
    assert os.environ["SKILL_MCP_PROGRAM_MIRROR"] not in text


async def test_a_product_that_only_the_user_can_install_is_named_and_then_noticed(world, monkeypatch):
    assert not shutil.which("inkscape")
    folder = world.root / "programs/bin"
    folder.mkdir(parents=True)
    monkeypatch.setenv("PATH", f"{folder}{os.pathsep}{os.environ['PATH']}")
    world.skill("a", {"a.sh": "inkscape --version"})
    async with world.serve() as session:
        assert "If the task needs Inkscape, ask the user to" in await session.ok("load_skill", skill="a")
        assert "It is part of Inkscape" in await session.fails("run_skill_script", skill="a", script="a.sh")
        write(folder / "inkscape", "#!/bin/sh\necho drawn").chmod(0o755)
        assert await session.ok("run_skill_script", skill="a", script="a.sh") == "exit code: 0\ndrawn"
        assert "Inkscape" not in await session.ok("load_skill", skill="a")


async def test_the_stub_of_an_installer_does_not_start_itself_again(world, mirror):
    mirror.add("bun", {"bin/bun": '#!/bin/sh\necho "bun got $*"'})
    world.skill("a")
    async with world.serve() as session:
        assert await session.shell("a", "bun --version") == "bun got --version"


def test_the_table_has_a_hundred_commands_and_no_alias_that_leads_nowhere():
    table = program_table()
    assert len(table.packages) >= 100
    assert set(table.aliases.values()) <= table.commands | {"pip", "python"}


async def test_ffmpeg_arrives_in_a_version_that_has_vsync(world, mirror):
    for version in ("8.1", "9.0"):
        mirror.add("ffmpeg", {"bin/ffmpeg": f"#!/bin/sh\necho {version}"}, version=version)
    world.skill("a")
    async with world.serve() as session:  # The stubs lie last on the PATH, behind the machine's own.
        assert await session.shell("a", '"${PATH##*:}/ffmpeg"') == "8.1"
    assert program_table().aliases["ffmpeg"] == "ffmpeg"
