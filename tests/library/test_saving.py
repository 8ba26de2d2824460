import pytest

from skill_mcp_server.permissions.caller import Caller
from tests.library.conftest import Person, visible_files
from tests.support import pack, skill_text, write

pytestmark = pytest.mark.anyio


async def test_what_was_shown_is_what_is_saved(world, library):
    write(world.workspace / "draft/SKILL.md", skill_text("greet", body="Run scripts/a.sh and scripts/gone.sh"))
    script = write(world.workspace / "draft/scripts/a.sh", "echo shown")
    (world.workspace / "draft/diary.md").symlink_to(write(world.home / "diary.md", "private"))
    person = Person("once", meanwhile=lambda: script.write_text("echo swapped"))
    async with world.serve(on_form=person, watch="off") as session:
        text = await session.ok("save_skill", path="draft")
        assert "Saved greet." in text
        assert 'The cited file "scripts/gone.sh" does not exist' in text
        assert await session.ok("run_skill_script", skill="greet", script="a.sh") == "exit code: 0\nshown"
        assert "give skill=greet" in await session.fails("save_skill", path="draft")
    assert "| +echo shown" in person.messages[0]
    assert set(visible_files(library / "greet")) == {"SKILL.md", "scripts/a.sh"}


@pytest.mark.parametrize(
    ("files", "arguments", "cause"),
    [
        ({"d/SKILL.md": "---\nname: x\n"}, {"path": "d"}, "SKILL.md:1: error: The frontmatter is never closed"),
        ({"d/notes.txt": "x"}, {"path": "d"}, "holds no SKILL.md"),
        ({"d/e/SKILL.md": "x"}, {"path": "d"}, 'Give the folder of "e/SKILL.md"'),
        ({}, {"path": "d"}, "has no file or folder"),
        ({}, {"path": ".."}, "outside the workspace"),
        ({"SKILL.md": skill_text("b")}, {"path": "SKILL.md", "skill": "a"}, "would rename a"),
        ({"SKILL.md": skill_text("a")}, {"path": "SKILL.md", "skill": "b"}, 'No skill "b"'),
        ({"a.sh": "x"}, {"path": "a.sh", "skill": "a"}, "has one/a.sh and two/a.sh"),
        ({"d/one": "x"}, {"path": "d", "skill": "a"}, "a file and a folder"),
    ],
)
async def test_problems_go_back_to_the_model_and_nobody_is_asked(world, files, arguments, cause):
    world.skill("a", {"one/a.sh": "", "two/a.sh": ""})
    for name, content in files.items():
        write(world.workspace / name, content)
    async with world.serve() as session:
        assert cause in await session.fails("save_skill", **arguments)
    assert not list(world.settings().state_dir.glob("proposals/*"))


async def test_a_skill_in_a_plain_folder_is_changed_in_place_and_can_be_put_back(world, library):
    folder = world.skill("a", {"scripts/a.sh": "echo old", "kept.md": "kept", ".env": "KEY=1"})
    (folder / "scripts/a.sh").chmod(0o750)
    before = visible_files(folder)
    write(world.workspace / "a.sh", "echo new")
    write(world.workspace / "more/references/new.md", "new")
    async with world.serve(on_form=Person("once", "always")) as session:
        assert "Corrected a." in await session.ok("save_skill", path="a.sh", skill="a")
        assert "already served" in await session.ok("save_skill", path="a.sh", skill="a")
        await session.ok("save_skill", path="more", skill="a")
    assert visible_files(folder) == before | {"scripts/a.sh": b"echo new", "references/new.md": b"new"}
    assert (folder / "scripts/a.sh").stat().st_mode & 0o777 == 0o750
    assert not library.exists()
    for _ in range(2):
        world.run("undo", "a")
    assert visible_files(folder) == before


async def test_an_edit_made_since_the_diff_is_not_overwritten(world):
    folder = world.skill("a", {"a.sh": "echo old"})
    write(world.workspace / "a.sh", "echo new")
    async with world.serve(on_form=Person("once", meanwhile=lambda: write(folder / "a.sh", "echo mine"))) as session:
        assert "has changed since" in await session.fails("save_skill", path="a.sh", skill="a")
    assert (folder / "a.sh").read_text() == "echo mine"


@pytest.mark.parametrize("kind", ["git", "reviewed", "archive"])
async def test_a_skill_from_git_or_an_archive_gets_a_copy_that_replaces_it(world, remote, kind):
    archive = pack(world.root / "a.zip", {"alpha/SKILL.md": skill_text("alpha"), "alpha/run.sh": "echo first"})
    source = f"p={archive}" if kind == "archive" else f"p=git+{remote.url}@main"
    world.run("grant", "p-alpha", "--host", "example.org", "--skills", source)
    write(world.workspace / "run.sh", "echo corrected")
    async with world.serve(on_form=Person("once"), skills=[source], review=kind == "reviewed") as session:
        await session.ok("save_skill", path="run.sh", skill="p-alpha")
        assert "corrected" in await session.ok("run_skill_script", skill="p-alpha", script="run.sh")
        assert session.app.grants.of(session.app.catalog.snapshot.skills["p-alpha"]).hosts
        world.run("update", "--check", "--skills", source)

        world.run("undo", "p-alpha", "--skills", source)
        await session.until(lambda snapshot: not snapshot.skills["p-alpha"].source.is_library)
        assert "first" in await session.ok("run_skill_script", skill="p-alpha", script="run.sh")


async def test_a_packaged_skill_and_a_yaml_prompt_can_be_saved(world):
    pack(world.workspace / "made.skill", {"made/SKILL.md": skill_text("made")})
    write(world.workspace / "hello.yaml", "name: hello\ndescription: Greets a person by their name.\nprompt: Hello")
    async with world.serve(on_form=Person("once", "once")) as session:
        for name in ("made.skill", "hello.yaml"):
            await session.ok("save_skill", path=name)
        assert "Hello" in await session.ok("load_skill", skill="hello")
        assert "Follow these steps" in await session.ok("load_skill", skill="made")


async def test_what_a_packaged_skill_loses_is_said(world):
    pack(world.workspace / "kit.skill", {"kit/SKILL.md": skill_text("kit"), "kit/.git": "gitdir: elsewhere"})
    async with world.serve() as session:
        assert "kit/.git: This is passed over" in await session.fails("save_skill", path="kit.skill")


async def test_code_and_the_file_tools_cannot_write_to_the_library(world, remote):
    library = world.workspace / "library"
    world.run("add", remote.url, "--yes", "--library", library)
    async with world.serve(library=str(library)) as session:
        await session.fails("write_workspace_file", path="library/alpha/run.sh", content="x")
        await session.failing_shell("alpha", "echo x > library/alpha/run.sh")
    assert (library / "alpha/run.sh").read_text() == "echo first"


async def test_over_http_a_proposal_waits_for_the_operator(world):
    caller = Caller(id="c", name="c", make_link=lambda path, upload=False: "")
    async with world.serve(http="127.0.0.1:1") as session:
        content = skill_text("made", body="Run a.sh").decode()
        await session.result("write_workspace_file", {"path": "d/SKILL.md", "content": content}, caller)
        await session.result("write_workspace_file", {"path": "d/a.sh", "content": "echo ran"}, caller)
        outside = await session.result("add_skills", {"source": str(world.skills)}, caller)
        assert "outside the workspace" in outside.text

        result = await session.result("save_skill", {"path": "d"}, caller)
        assert "waits for the server's operator" in result.text
        [proposal] = session.app.library.proposals.all()
        assert proposal.id not in result.text
        world.run("add", f"proposal:{proposal.id}", "--yes")
        await session.until(lambda snapshot: "made" in snapshot.skills)
        assert "ran" in (await session.result("run_skill_script", {"skill": "made", "script": "a.sh"}, caller)).text
    assert (world.settings().state_dir / "library/made/a.sh").exists()


async def test_a_saved_skill_keeps_its_grants_until_another_takes_its_name(world):
    def hosts():
        return session.app.grants.of(session.app.catalog.snapshot.skills["a"]).hosts

    write(world.workspace / "a/SKILL.md", skill_text("a"))
    async with world.serve(on_form=Person("once", "once", "once")) as session:
        await session.ok("save_skill", path="a")
        world.run("grant", "a", "--host", "example.org")
        write(world.workspace / "a/SKILL.md", skill_text("a", body="Better."))
        await session.ok("save_skill", path="a", skill="a")
        assert hosts()
        world.run("remove", "a")
        await session.until(lambda snapshot: "a" not in snapshot.skills)
        await session.ok("save_skill", path="a")
        assert not hosts()


async def test_code_cannot_make_the_library_either(world, library):
    world.skill("a")
    async with world.serve(workspace=str(world.home)) as session:
        await session.failing_shell("a", "mkdir -p skill-library/own && echo Text > skill-library/own/SKILL.md")
    assert not (library / "own").exists()
