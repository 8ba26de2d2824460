"""Tests which skills a scan finds, what it calls them, and what it reports."""

import os
import stat
import zipfile
from contextlib import closing

import pytest

from skill_mcp_server.catalog import metadata_cache
from skill_mcp_server.catalog.catalog import Catalog
from skill_mcp_server.catalog.read_ahead import ReadAhead
from skill_mcp_server.core import limits
from skill_mcp_server.core.errors import Error
from skill_mcp_server.formats.reader import read_skill
from tests.support import PATIENCE, pack, skill_text, write

# The metadata cache trusts only files that have not changed for a while.
LONG_AGO = (1e9, 1e9)


def messages(snapshot):
    return "\n".join(map(str, snapshot.problems))


def test_skills_of_every_kind_are_found_at_any_depth(world):
    world.skill("docs/skills/office/pdf", {"agents/a.yaml": "name: a\ndescription: b\nprompt: c"})
    world.skill("docs/skills/office/pdf/inner")
    world.skill(".curated/hidden")
    world.functions("math", "def add(): ...")
    write(world.skills / "text/poem.yml", "name: poem\ndescription: A poem.\nprompt: Write.")
    write(world.skills / "lower/skill.md", skill_text("My Skill!"))
    for ignored in ("node_modules/x", ".git/x", "env/lib/x"):
        world.skill(ignored)
    write(world.skills / "env/pyvenv.cfg", "")
    snapshot = world.scan()
    assert {skill.id: (skill.meta.kind, skill.category) for skill in snapshot.skills.values()} == {
        "pdf": ("instructions", "docs/office"),
        "inner": ("instructions", "docs/office/pdf"),
        "hidden": ("instructions", ".curated"),
        "math": ("functions", ""),
        "poem": ("prompt", "text"),
        "my-skill": ("instructions", ""),
    }
    assert not snapshot.problems


def test_a_name_that_leaves_no_id_falls_back_on_the_folder_then_a_hash(world):
    world.skill("weekly", name="周报")
    world.skill("日报")
    snapshot = world.scan()
    assert snapshot.find("周报").id == "weekly"
    assert len(snapshot.find("日报").id) == 8


def test_an_earlier_source_overrides_and_a_prefix_keeps_both(world):
    first = world.skill("one/pdf").parent
    second = world.skill("two/pdf", body="Other").parent
    snapshot = world.scan(first, second)
    assert [skill.folder for skill in snapshot.skills.values()] == [first / "pdf"]
    assert f"{second}/pdf/SKILL.md:1: note: pdf is overridden by {first}" in messages(snapshot)
    both = world.scan(first, f"Team={second}")
    assert list(both.skills) == ["pdf", "team-pdf"]
    assert both.find("pdf", near=both.skills["team-pdf"]).id == "team-pdf"


def test_copies_count_once_and_namesakes_are_all_served(world):
    world.skill("deep/down/review")
    world.skill("mirror/deep/down/review")
    world.skill("draft", name="review", body="Shallower, but its folder has another name.")
    world.skill("x/legal/skills/review", {"scripts/other.py": "pass"})
    found = {skill.id: skill.folder.relative_to(world.skills).as_posix() for skill in world.scan().skills.values()}
    assert found == {"review": "deep/down/review", "draft-review": "draft", "legal-review": "x/legal/skills/review"}


def test_lookup_forgives_spelling_and_explains_a_miss(world):
    world.skill("pdf-forms", name="PDF Forms")
    world.skill("wip", header="draft: true")
    world.skill("chat-export", name="fixing-transcripts")
    write(world.skills / "broken/SKILL.md", "---\nname: broken")
    snapshot = world.scan()
    assert {snapshot.find(name).id for name in ("PDF_FORMS", "skill_pdf_forms", "PDF Forms")} == {"pdf-forms"}
    for name, message in (
        ("pdf-form", "Nearest: pdf-forms"),
        ("chat-export", "that name is fixing-transcripts"),
        ("broken", r"SKILL\.md:1: error: .*never closed"),
        ("wip", "draft"),
    ):
        with pytest.raises(Error, match=message):
            snapshot.find(name)


def test_default_sources_are_the_projects_then_the_users_then_the_examples(world):
    def descriptions():
        with closing(Catalog(world.settings(skills=()))) as catalog:
            return {skill.id: skill.meta.description for skill in catalog.snapshot.skills.values()}

    assert {"write-poem", "compensate-delay"} <= descriptions().keys()
    write(world.home / ".claude/skills/a/SKILL.md", skill_text("a", "global"))
    write(world.home / ".agents/skills/b/SKILL.md", skill_text("b", "global"))
    write(world.root / ".claude/skills/a/SKILL.md", skill_text("a", "project"))
    assert descriptions() == {"a": "project", "b": "global"}


@pytest.mark.parametrize("spelling", ["{home}/work", "~/work/"])
def test_claude_codes_folder_is_a_default_source_wherever_it_was_moved(world, monkeypatch, spelling):
    monkeypatch.setenv("CLAUDE_CONFIG_DIR", spelling.format(home=world.home))
    write(world.home / "work/skills/a/SKILL.md", skill_text("a", "moved"))
    write(world.home / ".claude/skills/a/SKILL.md", skill_text("a", "usual"))
    write(world.home / ".claude/skills/b/SKILL.md", skill_text("b", "usual"))
    with closing(Catalog(world.settings(skills=()))) as catalog:
        skills = catalog.snapshot.skills.values()
    assert [skill.meta.description for skill in skills] == ["moved", "usual"]
    assert not any(skill.source.from_working_directory for skill in skills)


def test_a_source_may_be_one_skill(world):
    folder = world.skill("solo")
    poem = write(world.root / "poem.yaml", "name: poem\ndescription: A poem.\nprompt: Write.")
    assert list(world.scan(folder, poem).skills) == ["poem", "solo"]
    assert list(world.scan(folder / "SKILL.md", poem).skills) == ["poem", "solo"]


def test_links_are_followed_once_and_bad_ones_reported(world):
    world.skill("real/here")
    write(world.root / "elsewhere/away/SKILL.md", skill_text("away"))
    links = {"again": "real", "away": "../elsewhere/away", "up": "..", "loop": "loop", "gone": "nothing"}
    for name, target in links.items():
        (world.skills / name).symlink_to(target)
    (world.skills / "leak").mkdir()
    (world.skills / "leak/SKILL.md").symlink_to(write(world.home / "diary.txt", "Private."))
    snapshot = world.scan()
    assert {skill.id: skill.category for skill in snapshot.skills.values()} == {"away": "", "here": "real"}
    reported = [os.path.relpath(problem.path, world.skills) for problem in snapshot.problems]
    assert sorted(reported) == ["gone", "leak/SKILL.md", "loop"]


def test_the_limits_on_depth_and_number_are_reported(world, monkeypatch):
    world.skill("d/" * 11 + "reached")
    world.skill("d/" * 12 + "buried")
    world.skill("another")
    assert list(world.scan().skills) == ["another", "reached"]
    monkeypatch.setattr(limits, "SKILLS", 1)
    snapshot = world.scan()
    assert len(snapshot.skills) == 1
    assert "depth limit of 12" in messages(snapshot)
    assert "past the limit of 1." in messages(snapshot)


def test_excluded_skills_and_the_workspace_are_not_served(world):
    for name in ("keep", "old-one", "work/planted"):
        world.skill(name)
    assert list(world.scan(exclude=["OLD_*"], workspace=world.skills / "work").skills) == ["keep"]


def test_the_metadata_cache_spares_reading_but_never_hides_an_edit(world, monkeypatch):
    main = world.skill("a", description="Version one.", header="dependencies: x, y") / "SKILL.md"
    os.utime(main, LONG_AGO)
    first = world.scan()
    with monkeypatch.context() as patch:
        patch.delattr(metadata_cache, "read_skill")
        assert world.scan() == first
    world.skill("a", description="Version two.", header="dependencies: x, y")
    os.utime(main, LONG_AGO)
    assert world.scan().skills["a"].meta.description == "Version two."
    [cache] = (world.settings().cache_dir / "metadata").iterdir()
    cache.write_bytes(cache.read_bytes()[:-20])
    assert world.scan().skills["a"].meta.description == "Version two."


def test_archives_are_served_directly_or_from_a_folder(world):
    direct = pack(world.root / "one.skill", {"SKILL.md": skill_text("one"), "__MACOSX/x/SKILL.md": b"\0"})
    pack(world.skills / "two.zip", {"two\\SKILL.md": skill_text("two"), "two/references/a.md": "text"})
    pack(world.skills / "photos.zip", {"a.jpg": "x"})
    snapshot = world.scan(direct, world.skills)
    assert list(snapshot.skills) == ["one", "two"]
    assert snapshot.problems == ()
    assert (snapshot.skills["two"].folder / "references/a.md").read_text() == "text"


def bomb(path):
    pack(path, {"SKILL.md": skill_text("bad")})
    mebibyte = bytes(2**20)
    with (
        zipfile.ZipFile(path, "a", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
        archive.open("zeros", "w") as entry,
    ):
        for _ in range(257):
            entry.write(mebibyte)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (bomb, "over the limit of 256 MiB"),
        (lambda path: pack(path, {"SKILL.md": "x", "../../../escaped": "x"}), "leaves the archive"),
        (lambda path: pack(path, {"SKILL.md": "x", f"{path.parent}/escaped": "x"}), "leaves the archive"),
        (lambda path: pack(path, {"SKILL.md": "x"} | {str(n): "" for n in range(10_000)}), "10,000 entries"),
        (lambda path: pack(path, {"SKILL.md": "x", "a/" * 1200 + "f": "x"}), "folders deep"),
        (lambda path: write(path, "PK not a zip"), "damaged"),
    ],
)
def test_a_hostile_archive_costs_only_itself(world, make, message):
    world.skill("good")
    make(world.skills / "bad.zip")
    snapshot = world.scan()
    assert list(snapshot.skills) == ["good"]
    assert message in messages(snapshot)
    assert not [path for path in world.root.rglob("*") if path.name in ("escaped", "zeros")]


def test_a_link_never_leads_out_of_an_archive(world):
    outside = write(world.root / "outside/SKILL.md", skill_text("outside")).parent
    link = zipfile.ZipInfo("out")
    link.external_attr = (stat.S_IFLNK | 0o777) << 16
    snapshot = world.scan(pack(world.root / "a.zip", {"in/SKILL.md": skill_text("in"), link: str(outside)}))
    assert list(snapshot.skills) == ["in"]
    assert "leaves the source" in messages(snapshot)


def test_skills_that_differ_only_in_a_script_are_both_served(world):
    for region in ("eu", "us"):
        world.skill(f"{region}/deploy", {"run.sh": f"echo {region}"})
    assert list(world.scan().skills) == ["deploy", "us-deploy"]


def test_a_folder_keeps_its_id_from_the_archive_that_was_packed_from_it(world):
    folder = world.skill("skills/foo", body="Edited since")
    archive = pack(world.skills / "foo.skill", {"foo/SKILL.md": skill_text("foo")})
    snapshot = world.scan()
    assert snapshot.skills["foo"].folder == folder
    assert messages(snapshot).startswith(f"{archive}/foo:1: note:")


def test_a_file_that_is_nearly_a_skill_is_reported(world):
    write(world.skills / "flat.md", skill_text("flat"))
    write(world.skills / "plural/SKILLS.md", skill_text("plural"))
    write(world.skills / "t.yaml", "name: t\ndescription: d\ntemplate: x")
    write(world.skills / "README.md", "# Skills")
    write(world.skills / "agents/reviewer.md", skill_text("reviewer"))
    assert sorted(os.path.basename(each.path) for each in world.scan().problems) == ["SKILLS.md", "flat.md", "t.yaml"]


def test_a_second_process_reads_a_large_source_just_as_the_first_would(world, monkeypatch):
    for number in range(60):
        folder = world.skill(f"s{number:02}", header="tags: [é]\ntags: b")
        os.utime(folder / "SKILL.md", LONG_AGO)
    broken = write(world.skills / "s59/SKILL.md", "---\n: [")
    os.utime(broken, LONG_AGO)
    monkeypatch.setattr(os, "cpu_count", lambda: 1)
    alone = world.scan(cache_dir="first")
    read_here = []

    def read_and_record(paths, **options):
        read_here.extend(paths)
        return read_skill(paths, **options)

    class FinishedReadAhead(ReadAhead):
        """Lets the second process read everything before the scan goes on."""

        def __init__(self, root):
            super().__init__(root)
            self._thread.join(timeout=PATIENCE)
            if self._thread.is_alive():
                self.stop()
                pytest.fail("The second process did not finish.")
            monkeypatch.setattr(metadata_cache, "read_skill", read_and_record)

    monkeypatch.setattr(os, "cpu_count", lambda: 2)
    monkeypatch.setattr(metadata_cache, "ReadAhead", FinishedReadAhead)
    assert world.scan(cache_dir="second") == alone
    assert read_here == [str(broken)]
