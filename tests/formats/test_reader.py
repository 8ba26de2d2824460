import os
import tracemalloc

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from skill_mcp_server.core.skill import Problem
from skill_mcp_server.formats.document import Document
from skill_mcp_server.formats.reader import read_skill
from tests.support import write

CLEAN = "---\nname: café\ndescription: Makes the café's report.\nmetadata:\n  version: 1.10\n---\n\nOne\n\n---\n\nTwo\n"
PROMPT = "name: p\ndescription: Says hello.\nparameters:\n  who: {type: string}\nprompt: |\n  Hello {{ who }}\n"


def read(tmp_path, content, name="SKILL.md"):
    data = content if isinstance(content, bytes) else content.encode()
    paths = [write(tmp_path / name, data)]
    if name == "meta.json":
        paths.append(write(tmp_path / "tools.py", "def f(): ..."))
    return read_skill(tuple(map(str, paths)), default_name="folder")


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.encode("utf-16-be"),
        CLEAN.encode("utf-32"),
        CLEAN.encode("cp1252"),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("  version", "\tversion"),
        CLEAN.replace("name: ", "Name:\xa0"),
        CLEAN.replace("name: ", "name："),
        CLEAN.replace("---\n", "---  \n", 2),
        "\n\n" + CLEAN,
        "<!-- a\nlicence -->\n" + CLEAN,
        "# a comment\n" + CLEAN,
        f"```markdown\n{CLEAN}```\n",
    ],
)
def test_a_file_as_people_save_it_reads_like_the_clean_one(tmp_path, saved):
    document = read(tmp_path, saved)
    meta = document.meta
    assert (meta.name, meta.description, meta.version) == ("café", "Makes the café's report.", "1.10")
    assert document.content.body == "One\n\n---\n\nTwo"


@pytest.mark.parametrize(
    ("encoding", "text"),
    [
        ("gbk", "把网页内容整理成中文周报，并且发送给团队成员。"),
        ("cp932", "毎週の報告書を作成して、チームのメンバーに送ります。"),
        ("cp1251", "Готовит еженедельный отчёт для всей команды."),
    ],
)
def test_a_legacy_code_page_is_read_and_named(tmp_path, encoding, text):
    document = read(tmp_path, f"---\nname: a\ndescription: {text}\n---\n{text}\n".encode(encoding))
    assert document.meta.description == text
    assert "was read as" in document.warnings[0].message


@pytest.mark.parametrize(
    ("written", "meant", "warns"),
    [
        ("Use when: the user asks", "Use when: the user asks", True),
        ("First: one\n  and: two", "First: one and: two", True),
        ("Goes on\nat the margin", "Goes on at the margin", True),
        ("[WIP] Does things", "[WIP] Does things", True),
        ("[One, two]", "[One, two]", False),
        ("*Bold* start", "*Bold* start", True),
        ("@mention handler", "@mention handler", True),
        ("!important things", "!important things", False),
        ('"Quoted" start', '"Quoted" start', True),
        ('"Say "hi" twice"', 'Say "hi" twice', True),
        ("Fixes #12 and # headings", "Fixes #12 and # headings", False),
        ("#1 tool", "#1 tool", False),
        ("Plain  # a comment", "Plain", False),
        (">\n  Folded\n  text", "Folded text", False),
        ("|\n  Two\n  # lines", "Two\n# lines", False),
        ("\n  Starts below", "Starts below", False),
    ],
)
def test_a_description_is_kept_whole(tmp_path, written, meant, warns):
    document = read(tmp_path, f"---\nname: a\ndescription: {written}\ndisable-model-invocation: true\n---\nBody")
    assert (document.meta.description, document.meta.model_invocable) == (meant, False)
    assert bool(document.warnings) == warns


@pytest.mark.parametrize("name", ["no", "2048", "2026-01-02", "1.10", "007"])
def test_a_scalar_stays_as_typed(tmp_path, name):
    assert read(tmp_path, f"---\nname: {name}\ndescription: d\n---\n").meta.name == name


def test_odd_keys_are_kept_without_a_warning(tmp_path):
    header = "user-invokable: no\ntags: a, b\nmetadata: {n: [1], openclaw: {requires: {bins: [jq], env: [A_KEY]}}}"
    document = read(tmp_path, f"---\nname: a\ndescription: d\n{header}\n---\n")
    meta = document.meta
    assert (meta.user_invocable, meta.keywords, meta.programs, meta.variables) == (False, "a, b", ("jq",), ("A_KEY",))
    assert not document.warnings


def test_without_frontmatter_the_folder_and_first_paragraph_stand_in(tmp_path):
    document = read(tmp_path, "# Title\n\n---\n\nDoes this\nand that.\n\n---\n\nMore.")
    assert (document.meta.name, document.meta.description) == ("folder", "Does this and that.")
    assert document.content.body.startswith("# Title")
    assert "no name or description" in document.warnings[0].message


@pytest.mark.parametrize(
    ("name", "content", "line", "message"),
    [
        ("SKILL.md", "", 1, "empty"),
        ("SKILL.md", "\n---\nname: a\ndescr", 2, "never closed"),
        ("SKILL.md", bytes(range(256)), 1, "binary"),
        ("SKILL.md", "---\nname: a\nx: " + "y" * 70_000 + "\n---\n", 2, "64 KiB"),
        ("SKILL.md", "---\nname: a\nx: " + "[" * 40 + "]" * 40 + "\n---\n", 3, "32 levels"),
        ("p.yaml", PROMPT.replace("string}", "string"), 4, "YAML is invalid"),
        ("p.yaml", PROMPT.replace("string", "strng"), 4, 'unknown type "strng"'),
        ("p.yaml", PROMPT + "  {% if %}\n", 7, "template is invalid"),
        ("p.yaml", PROMPT.replace("prompt", "promt"), 1, "no `prompt`"),
        ("p.yaml", PROMPT + "x: [" + "1," * 500_000 + "]", 7, "10,000 nodes"),
        ("p.yaml", PROMPT + "  " + "{{ a }}" * 100_000, 6, "50,000 tokens"),
        ("meta.json", '{\n"name": "a"\n"description": "b"}', 3, "JSON is invalid"),
    ],
    ids=range(12),
)
def test_a_broken_file_gives_its_line_and_cause(tmp_path, name, content, line, message):
    problem = read(tmp_path, content, name)
    assert (problem.level, problem.line) == ("error", line)
    assert message in problem.message
    assert problem.fix


def test_bombs_are_refused_without_being_expanded(tmp_path):
    levels = "".join(f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]\n" for n in range(1, 12))
    huge = write(tmp_path / "huge/SKILL.md", CLEAN)
    os.truncate(huge, 2**30)
    tracemalloc.start()
    aliases = read(tmp_path, f"---\nname: a\na0: &a0 [x]\n{levels}---\n")
    large = read_skill((str(huge),), default_name="huge")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert "10,000 nodes" in aliases.message
    assert "1 GiB, over the limit of 2 MiB" in large.message
    assert peak < 10 * 2**20


def test_only_a_regular_file_is_opened(tmp_path):
    os.mkfifo(tmp_path / "SKILL.md")
    assert "not a regular file" in read_skill((str(tmp_path / "SKILL.md"),), default_name="a").message


@pytest.mark.parametrize(
    "text",
    [
        "name: CI\non: push\njobs:\n  a:\n    steps: [{run: x}]",
        "name: chart\ndescription: A chart\napiVersion: v2",
        "name: build\nsteps:\n- script: make",
        "{{ not yaml",
        "",
    ],
)
def test_other_yaml_is_passed_over(tmp_path, text):
    assert read(tmp_path, text, "other.yaml") is None


def test_parameters_in_every_form_give_one_schema(tmp_path):
    expected = {
        "type": "object",
        "properties": {
            "type": {"type": "string"},
            "n": {"type": "integer", "default": 3},
            "v": {"type": "string", "default": "1.10"},
        },
        "required": ["type"],
    }
    for form in (
        "{type: {type: str, required: yes}, n: {default: 3}, v: {type: string, default: 1.10}}",
        "[{name: type, required: true}, {name: n, type: int, default: '3'}, {name: v, default: '1.10'}]",
        "{type: object, required: [type], properties: {type: {type: string}, n: {default: 3}, v: {default: '1.10'}}}",
    ):
        assert (
            read(tmp_path, f"name: p\ndescription: d\nprompt: x\nparameters: {form}", "p.yaml").meta.parameters
            == expected
        )


def test_a_yaml_skill_keeps_its_prose_too(tmp_path):
    document = read(tmp_path, PROMPT.replace("Says hello.", "Use when: asked").replace("  who", "\twho", 1), "p.yaml")
    assert (document.meta.description, list(document.meta.parameters["properties"])) == ("Use when: asked", ["who"])


def test_meta_json_may_have_comments_and_trailing_commas(tmp_path):
    text = '\ufeff{ // why\n"name": "a", /* b */ "description": "See http://x, ]", "version": 1.10,\n"dependencies": "a>=1,<2, b[c,d]",}'
    meta = read(tmp_path, text, "meta.json").meta
    assert (meta.description, meta.version, meta.packages) == ("See http://x, ]", "1.10", ("a>=1,<2", "b[c,d]"))


PIECES = [
    "---\n",
    "name: ",
    "description: ",
    "prompt: ",
    "parameters:",
    "properties: ",
    "type: ",
    "enum: ",
    "items: ",
    "default: ",
    "required: ",
]
PIECES += [
    "steps:",
    "uses: ",
    "with: ",
    "metadata:",
    "dependencies: ",
    "<<: ",
    "\n",
    "\n  ",
    "\t",
    "- ",
    "&a ",
    "*a",
    "{{",
    "}}",
    "{%",
    "\\ud800",
    *"[]{}\"':,|>#?!x1\0",
]


@settings(max_examples=1000)
@given(
    name=st.sampled_from(["SKILL.md", "p.yaml", "meta.json"]),
    middle=st.binary() | st.lists(st.sampled_from(PIECES), max_size=25).map(lambda pieces: "".join(pieces).encode()),
    framed=st.booleans(),
)
def test_any_bytes_give_a_skill_or_a_problem(tmp_path, name, middle, framed):
    frame = {
        "SKILL.md": (b"---\n", b"\n---\nBody"),
        "p.yaml": (b"name: a\nprompt: b\nparameters:", b""),
        "meta.json": (b'{"name":', b"}"),
    }
    before, after = frame[name] if framed else (b"", b"")
    outcome = read(tmp_path, before + middle + after, name)
    assert isinstance(outcome, Document | Problem) or (outcome is None and name == "p.yaml")
    if isinstance(outcome, Document):
        assert outcome.meta.name.encode()
        assert outcome.meta.description.encode()
