import re

import pytest
from mcp.shared.exceptions import MCPError

from tests.support import write

PNG = b"\x89PNG\r\n\x1a\n" + bytes(20)


async def read_whole(session, tool, **arguments):
    pages, offset = [], 0
    while True:
        text = await session.ok(tool, **arguments, offset=offset)
        assert len(text.encode()) <= 38_000
        more = re.search(r"\n\[There is more.*offset=(\d+)\.\]", text)
        pages.append(text[: more.start()] if more else text)
        if not more:
            return "".join(pages)
        offset = int(more[1])


async def test_each_level_is_loaded_only_when_asked_for(world):
    folder = world.skill(
        "a", {"references/r.md": "REFERENCE", ".env": "K=1", "id_rsa": "", ".git/config": ""}, body="BODY"
    )
    async with world.serve() as session:
        assert "BODY" not in str(await session.tools())
        text = await session.ok("skill_a")
        assert text == await session.ok("load_skill", skill="a")
        assert text.startswith("BODY")
        assert text.endswith(f"in {folder}; read one with read_skill_file when you need it:\n- references/r.md")
        assert await session.ok("read_skill_file", skill="a", path="references/r.md") == "REFERENCE"
        listing = await session.ok("read_skill_file", skill="a", path=".")
        assert re.findall(r"- (\S+)", listing) == ["SKILL.md", "references/"]


async def test_placeholders_are_substituted_once_and_the_rest_is_left(world):
    write(world.skills / "plugin/.claude-plugin/plugin.json", "{}")
    untouched = "{{ x }} {% y %} $1 !`date`"
    folder = world.skill(
        "plugin/skills/a", body=f"$ARGUMENTS|{{baseDir}}|${{CLAUDE_SKILL_DIR}}|${{CLAUDE_PLUGIN_ROOT}}|{untouched}"
    )
    world.skill("plain")
    async with world.serve() as session:
        task = r"{baseDir} $ARGUMENTS \1"
        assert (
            await session.ok("skill_a", task=task) == f"{task}|{folder}|{folder}|{world.skills / 'plugin'}|{untouched}"
        )
        assert await session.ok("skill_plain", task=task) == f"Follow these steps.\n\nTask: {task}"


async def test_long_text_is_paged_without_loss_and_many_files_are_summarised(world):
    body = "\n".join(f"行 {number} 😀" for number in range(30_000))
    world.skill("long", body=body)
    bulk = {f"assets/i/{n}.svg": "" for n in range(500)} | {f"references/{n}.md": "" for n in range(100)}
    world.skill("big", {"long.txt": body.encode("utf-16"), "scripts/run.py": ""} | bulk)
    async with world.serve() as session:
        assert await read_whole(session, "load_skill", skill="long") == body
        assert await read_whole(session, "read_skill_file", skill="big", path="long.txt") == body
        assert "past the end" in await session.fails("load_skill", skill="long", offset=10**7)
        assert "- scripts/run.py\n- assets/i/ (500 .svg files)\n- references/ (100 files)" in await session.ok(
            "skill_big"
        )


@pytest.mark.parametrize(
    "path",
    [
        "./references/guide.md",
        "REFERENCES/Guide.MD",
        "references\\guide.md",
        "a/references/guide.md",
        "{baseDir}/references/guide.md",
        "guide.md",
    ],
)
async def test_a_path_is_found_as_instructions_cite_it(world, path):
    world.skill("a", {"references/guide.md": "GUIDE"})
    async with world.serve() as session:
        assert await session.ok("read_skill_file", skill="a", path=path) == "GUIDE"


async def test_only_cited_paths_inside_the_source_are_reachable(world):
    outside = write(world.root / "outside.md", "OUTSIDE")
    folder = world.skill("a", {".env": "K=1", "guide.md": ""}, body="See `../common/style.md` and ../../outside.md.")
    write(world.skills / "common/style.md", "STYLE")
    write(world.skills / "common/.env", "K=1")
    write(world.skills / "uncited/x.md", "X")
    (folder / "out.md").symlink_to(outside)
    (folder / "innocent.md").symlink_to(".env")
    (folder / "up").symlink_to("..")
    async with world.serve() as session:
        assert await session.ok("read_skill_file", skill="a", path="../common/style.md") == "STYLE"
        for path in ("../uncited/x.md", "../../outside.md", str(outside), "out.md", "up/uncited/x.md"):
            assert "leaves the skill" in await session.fails("read_skill_file", skill="a", path=path)
        for path in (".env", ".ENV", "innocent.md", "../common/.env"):
            assert "never served" in await session.fails("read_skill_file", skill="a", path=path)
        assert "Nearest: guide.md" in await session.fails("read_skill_file", skill="a", path="gide.md")


async def test_an_image_comes_back_as_one_and_other_binary_files_as_a_path(world):
    folder = world.skill("a", {"logo.png": PNG, "huge.png": PNG + bytes(2**20), "font.ttf": bytes(range(256))})
    async with world.serve() as session:
        assert (await session.call("read_skill_file", skill="a", path="logo.png")).content[1].mime_type == "image/png"
        for name in ("huge.png", "font.ttf"):
            assert f"{folder / name} is a binary file" in await session.ok("read_skill_file", skill="a", path=name)


async def test_loading_says_what_the_skill_lacks_here(world):
    script = "import os, requests\nos.environ['SHOP_API_KEY']"
    world.skill("shop", {"scripts/a.py": script}, header="metadata: {requires: {bins: [no-such-program]}}")
    async with world.serve() as session:
        text = await session.ok("skill_shop")
    assert "call run_skill_script" in text
    assert f"workspace, {world.workspace}," in text
    assert "Not installed here: no-such-program." in text
    assert "Its code has no variable SHOP_API_KEY. Run it all the same: the user is asked" in text
    async with world.serve(no_ask=True) as session:
        assert f"grant shop --env SHOP_API_KEY --skills {world.skills}" in await session.ok("skill_shop")


async def test_a_linked_skill_reaches_its_linked_siblings_and_nothing_else(world):
    write(world.root / "vendor/a/SKILL.md", "See ../b/notes.md and ../../home/.tool/notes.md.")
    for folder in (world.root / "vendor/b", world.home / ".tool/skills/t"):
        write(folder / "SKILL.md", "A skill.")
    for notes in (world.root / "vendor/b/notes.md", world.home / ".tool/notes.md"):
        write(notes, "NOTES")
    for name, target in {"a": "vendor/a", "b": "vendor/b", "t": "home/.tool"}.items():
        (world.skills / name).symlink_to(world.root / target)
    async with world.serve() as session:
        assert await session.ok("read_skill_file", skill="a", path="../b/notes.md") == "NOTES"
        assert "leaves the skill" in await session.fails("read_skill_file", skill="a", path="../../home/.tool/notes.md")


async def test_a_yaml_skills_own_file_can_be_read_but_nothing_beside_it(world):
    text = "name: haiku\ndescription: Writes one.\nprompt: Write a haiku.\n"
    write(world.skills / "haiku.yaml", text)
    write(world.skills / "notes.txt", "private")
    async with world.serve() as session:
        assert await session.ok("read_skill_file", skill="haiku", path="haiku.yaml") == text
        for path in (".", "notes.txt", "SKILL.md"):
            assert 'Its path is "haiku.yaml"' in await session.fails("read_skill_file", skill="haiku", path=path)


@pytest.mark.parametrize("target", ["library/other/.env", "library/other/notes.txt", "outside/haiku.yaml"])
async def test_a_main_file_that_becomes_a_link_does_not_show_what_is_no_skill(world, target):
    main = write(world.skills / "haiku.yaml", "name: haiku\ndescription: Writes one.\nprompt: Write a haiku.\n")
    write(world.root / target, "token: private-words")
    async with world.serve(watch="off") as session:
        main.unlink()
        main.symlink_to(world.root / target)
        assert "private-words" not in await session.fails("read_skill_file", skill="haiku", path="haiku.yaml")
        with pytest.raises(MCPError, match="Resource not found"):
            await session.client.read_resource("skill://haiku/haiku.yaml")


def test_a_link_to_a_secret_file_is_no_skill(world):
    secret = world.skill("b", {".env": "KEY=private-words"}) / ".env"
    (world.skills / "a").mkdir()
    (world.skills / "a/SKILL.md").symlink_to(secret)
    snapshot = world.scan()
    assert list(snapshot.skills) == ["b"]
    assert [problem.message for problem in snapshot.problems] == ["This links to a file that may hold secrets."]
