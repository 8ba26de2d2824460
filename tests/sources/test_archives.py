"""Tests the names in archives, as the programs that people pack with write them."""

import os
import struct
import unicodedata
import zipfile
import zlib

import pytest

from tests.support import pack, skill_text


class Unmarked(zipfile.ZipInfo):
    """An entry whose name is stored as these bytes, without the flag for UTF-8."""

    def __init__(self, stored, extra=b""):
        super().__init__(stored.decode("cp437"))
        self.extra = extra

    def _encodeFilenameFlags(self):  # noqa: N802
        return self.filename.encode("cp437"), self.flag_bits


def served(world, entry, *, body):
    """Returns the files of the skill that is packed with `entry`, and the problems."""
    snapshot = world.scan(pack(world.root / "a.zip", {"a/SKILL.md": skill_text("a", body=body), entry: "ref"}))
    return set(os.listdir(snapshot.skills["a"].folder)) - {"SKILL.md"}, snapshot.problems


@pytest.mark.parametrize(
    ("name", "encoding"),
    [
        ("说明.md", "gbk"),
        ("目录.md", "gbk"),  # These bytes are also valid UTF-8.
        ("說明.md", "big5"),
        ("表.md", "cp932"),  # Its second byte is that of a backslash.
        ("설명.md", "cp949"),
        ("Отчёт.md", "cp866"),
        ("Übersicht.md", "cp437"),
        ("instruções.md", "cp850"),
        ("przykład.md", "cp852"),
        ("说明.md", "utf-8"),
    ],
)
def test_a_name_is_read_as_the_skill_cites_it(world, name, encoding):
    assert served(world, Unmarked(f"a/{name}".encode(encoding)), body=f"Read {name}.") == ({name}, ())


@pytest.mark.parametrize(
    ("name", "encoding", "body"),
    [
        ("说明.md", "gbk", "请先阅读说明文件。"),
        ("Отчёт.md", "cp866", "Прочитайте отчёт."),
        ("Übersicht.md", "cp850", "Read all."),
    ],
)
def test_a_name_that_nothing_cites_is_guessed_and_said_to_be(world, name, encoding, body):
    files, [problem] = served(world, Unmarked(f"a/{name}".encode(encoding)), body=body)
    assert files == {name}
    assert "does not say how this name is encoded" in problem.message


@pytest.mark.parametrize("marked", [True, False])
@pytest.mark.parametrize("cited_form", ["NFC", "NFD"])
def test_a_macs_decomposed_name_is_found_as_the_skill_cites_it(world, marked, cited_form):
    stored = unicodedata.normalize("NFD", "a/résumé.md")
    cited = unicodedata.normalize(cited_form, "résumé.md")
    assert served(world, stored if marked else Unmarked(stored.encode()), body=cited) == ({cited}, ())


@pytest.mark.parametrize("forms", [("NFC", "NFD"), ("NFD", "NFC")])
def test_two_spellings_of_one_name_lose_no_file_in_silence(world, forms):
    files = {unicodedata.normalize(form, "a/résumé.md"): form for form in forms}
    snapshot = world.scan(pack(world.root / "a.zip", {"a/SKILL.md": skill_text("a"), **files}))
    kept = {path.read_text() for path in snapshot.skills["a"].folder.glob("r*")}
    # A Mac's disk takes both for one name.
    assert kept == set(forms) or "takes its name for that of another" in snapshot.problems[0].message


def with_unicode_path(stored, name, *, written_for=None):
    field = struct.pack("<BL", 1, zlib.crc32(written_for or stored)) + name.encode()
    return Unmarked(stored, extra=struct.pack("<HH", 0x7075, len(field)) + field)


def test_the_unicode_path_field_counts_unless_the_entry_was_renamed_since(world):
    assert served(world, with_unicode_path(b"a/__.md", "a/说明.md"), body="x") == ({"说明.md"}, ())
    assert served(world, with_unicode_path(b"a/new.md", "a/旧.md", written_for=b"a/_.md"), body="x") == ({"new.md"}, ())


def test_the_unicode_path_field_cannot_lead_out(world):
    files = {"SKILL.md": skill_text("a"), with_unicode_path(b"plain", "../escaped"): "x"}
    [problem] = world.scan(pack(world.root / "a.zip", files)).problems
    assert "leaves the archive" in problem.message


def test_an_entry_that_cannot_be_written_costs_only_itself(world):
    files, [problem] = served(world, "a/" + "n" * 300, body="x")
    assert files == set()
    assert "does not allow its name" in problem.message
