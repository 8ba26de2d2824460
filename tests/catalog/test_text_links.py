"""Tests links that git or a zip has turned into small files, which hold the path that the link led to."""

import os

import pytest

from skill_mcp_server.sources.places import find_places
from tests.support import commit, git, pack, skill_text, write


def messages(snapshot):
    return "\n".join(map(str, snapshot.problems))


@pytest.fixture
def checkout(world):
    """Is a clone of a repository with links, made as git makes it on Windows."""
    world.skill("src/lint-src", {"rules.md": "RULES"}, name="lint", body="LINT")
    world.skill("src/fmt", body="FMT")
    write(world.skills / "agents/review.md", skill_text("review", body="REVIEW"))
    write(world.skills / "src/poem.yaml", "name: poem\ndescription: A poem.\nprompt: POEM")
    write(world.skills / "common/guide.md", "GUIDE")
    write(world.skills / "common/hello.py", "print('HELLO')")
    links = {
        "skills/lint/SKILL.md": "../../src/lint-src/SKILL.md",
        "skills/fmt": "../src/fmt",
        "skills/poem.yaml": "../src/poem.yaml",
        "agents/kit/SKILL.md": "../review.md",
        "agents/kit/guide.md": "../../common/guide.md",
        "agents/kit/alias.md": "guide.md",
        "agents/kit/references": "../../common",
        "agents/kit/scripts/hello.py": "../../../common/hello.py",
        ".claude/skills": "../skills",
    }
    for link, target in links.items():
        (world.skills / link).parent.mkdir(parents=True, exist_ok=True)
        (world.skills / link).symlink_to(target)
    commit(world.skills)
    clone = world.root / "clone"
    git(world.root, "clone", "--quiet", "--config=core.symlinks=false", world.skills, clone)
    assert not (clone / "skills/fmt").is_dir()
    return clone


@pytest.mark.parametrize("source", [".", "skills", ".claude/skills"])
async def test_linked_skills_are_served_once_with_their_real_text(world, checkout, source):
    async with world.serve(skills=[str(checkout / source)]) as session:
        assert session.app.catalog.snapshot.skills.keys() - {"review"} == {"fmt", "lint", "poem"}
        assert (await session.ok("load_skill", skill="lint")).startswith("LINT")
        assert await session.ok("read_skill_file", skill="lint", path="rules.md") == "RULES"
        assert await session.ok("skill_fmt") == "FMT"
        assert await session.ok("skill_poem") == "POEM"


async def test_a_skills_linked_files_are_read_and_run(world, checkout):
    async with world.serve(skills=[str(checkout)]) as session:
        assert (await session.ok("skill_review")).startswith("REVIEW")
        for path in ("guide.md", "alias.md", "references/guide.md"):
            assert await session.ok("read_skill_file", skill="review", path=path) == "GUIDE"
        assert "hello.py" in await session.ok("read_skill_file", skill="review", path="references")
        assert "HELLO" in await session.ok("run_skill_script", skill="review", script="scripts/hello.py")
        resource = await session.client.read_resource("skill://review/SKILL.md")
        assert "REVIEW" in resource.contents[0].text


def test_an_edit_behind_a_link_is_not_hidden_by_the_cache(world):
    link = write(world.skills / "a/SKILL.md", "../texts/a.md")
    for description in ("First.", "Later."):
        target = write(world.skills / "texts/a.md", skill_text("a", description))
        if description == "First.":
            os.utime(link, (1e9, 1e9))
        os.utime(target, (1e9, 1e9))
        assert world.scan().skills["a"].meta.description == description


def test_a_cached_skill_that_becomes_a_link_is_checked_like_any_other(world):
    main = world.skill("a") / "SKILL.md"
    os.utime(main, (1e9, 1e9))
    assert world.scan().skills
    write(world.home / "diary.md", "Private.")
    os.utime(write(main, "../../home/diary.md"), (1e9, 1e9))
    assert not world.scan().skills


def test_a_link_that_leads_nowhere_or_to_a_private_file_is_reported(world):
    write(world.home / "diary.md", "Private.")
    write(world.skills / "leak/SKILL.md", "../../home/diary.md")
    write(world.skills / "gone/SKILL.md", "../nothing/SKILL.md\n")
    write(world.skills / "loop/SKILL.md", "../loop/SKILL.md")
    write(world.skills / "lost", "../nothing")
    snapshot = world.scan()
    assert not snapshot.skills
    assert sorted(os.path.relpath(problem.path, world.skills) for problem in snapshot.problems) == [
        "gone/SKILL.md",
        "leak/SKILL.md",
        "loop/SKILL.md",
        "lost",
    ]
    assert 'link to "../nothing/SKILL.md"' in messages(snapshot)


def test_a_link_never_leads_out_of_an_archive(world):
    outside = world.skill("outside")
    to_the_top = "../" * 20 + str(outside).lstrip("/")
    files = {"a/SKILL.md": f"{to_the_top}/SKILL.md", "outside": to_the_top, "b/SKILL.md": skill_text("b")}
    snapshot = world.scan(pack(world.root / "a.zip", files))
    assert list(snapshot.skills) == ["b"]
    assert len(snapshot.problems) == 2


async def test_a_file_gains_no_access_by_looking_like_a_link(world):
    write(world.root / "outside.md", "OUTSIDE")
    write(world.skills / "uncited/x.md", "X")
    world.skill("a", {"out.md": "../../outside.md", "up": "../", "keys": "./.env", ".env": "K=1"})
    async with world.serve() as session:
        for path in ("out.md", "up/uncited/x.md"):
            assert "leaves the skill" in await session.fails("read_skill_file", skill="a", path=path)
        assert "never served" in await session.fails("read_skill_file", skill="a", path="keys")


async def test_a_file_that_only_mentions_a_path_stays_text(world):
    texts = {".gitignore": "build", "path.txt": "../a/build", "list.txt": "path.txt\n", "note.md": "See SKILL.md"}
    world.skill("a", texts | {"build/x": ""})
    async with world.serve() as session:
        for path, text in texts.items():
            assert await session.ok("read_skill_file", skill="a", path=path) == text


def test_a_source_that_is_a_link_never_opens_the_folders_above_it(world, monkeypatch):
    write(world.root / "private/diary.md", "Private.")
    write(world.root / "download/nosy/SKILL.md", skill_text("nosy", body="See ../../private/diary.md"))
    link = write(world.root / "download/skills", "../")
    monkeypatch.chdir(link.parent)
    assert str(world.root) not in [place.source.location for place in find_places(world.settings(skills=[]))]
    assert "is not a folder" in world.run("list", link, status=2).stderr


def test_a_projects_real_link_to_the_folder_above_is_no_default_source(world, monkeypatch):
    world.skill("beside")
    (world.root / "download").mkdir()
    (world.root / "download/skills").symlink_to("..")
    monkeypatch.chdir(world.root / "download")
    done = world.run("list")
    assert "beside" not in done.stdout.split()
    assert "leads to a folder above" in done.stderr
