import pytest

from skill_mcp_server.formats.strict_frontmatter import read_strict_frontmatter


def read(frontmatter):
    return read_strict_frontmatter(f"---\n{frontmatter}\n---\nBody\n".encode())


@pytest.mark.parametrize(
    ("written", "value"),
    [
        ("", None),
        ("~", None),
        ("NULL", None),
        ("True", True),
        ("false", False),
        ("tRue", "tRue"),
        ("yes", "yes"),
        ("007", 7),
        ("-12", -12),
        ("0o17", 15),
        ("0x1F", 31),
        ("1_000", "1_000"),
        ("٣", "٣"),
        ("1.10", 1.1),
        ("1e3", 1000.0),
        ("'1.10'", "1.10"),
        ("2026-01-02", "2026-01-02"),
        ("|\n  12", "12\n"),
        ("&unused text", "text"),
        ("[1, {2: null}]", [1, {"2": None}]),
        ("{<<: {b: c}}", {"<<": {"b": "c"}}),
    ],
)
def test_values_follow_the_core_schema(written, value):
    found = read(f"a: {written}")["a"]
    assert (found, type(found)) == (value, type(value))


@pytest.mark.parametrize("data", [b"\xef\xbb\xbf---\na: b\n---\n", b"--- \r\na: b\r\n---\t\r\n", b"---\na: b\n---"])
def test_the_fences_may_be_saved_in_several_ways(data):
    assert read_strict_frontmatter(data) == {"a": "b"}


@pytest.mark.parametrize(
    ("frontmatter", "message"),
    [
        ("", "not one list"),
        ("- a", "not one list"),
        ("a: b\n--- \N{BULLET}", "not one list"),
        ("a: Use when: asked", "YAML is invalid"),
        ("a: 1\n'a': 1", "appears twice"),
        ("[a]: b", "key is not text"),
        ("a: &x 1\nb: *x", "alias"),
        ("a: !!str 1", "tag"),
        ("a: !!map {}", "tag"),
        ("a: .inf", "JSON cannot hold"),
        ("a: .NaN", "JSON cannot hold"),
        ("a: 1e999", "JSON cannot hold"),
        ("a: b\u2028c: d", "U.2028"),
        ("a: b\rc: d", "U.000D"),
        ('a: "\\ud800"', "YAML is invalid|surrogate"),
    ],
)
def test_frontmatter_that_a_host_would_refuse_is_refused(frontmatter, message):
    with pytest.raises(ValueError, match=message):
        read(frontmatter)


@pytest.mark.parametrize(
    ("data", "message"),
    [(b"\n---\na: b\n---\n", "first line"), (b"---\na: b\n", "never closed"), (b"---\na: b\n---\nCaf\xe9", "utf-8")],
)
def test_a_file_without_fences_or_utf_8_is_refused(data, message):
    with pytest.raises(ValueError, match=message):
        read_strict_frontmatter(data)


def test_the_limits_are_exact():
    assert read("a: " + "é" * 65_528) == {"a": "é" * 65_528}
    with pytest.raises(ValueError, match="65,536 characters"):
        read("a: " + "é" * 65_529)
    assert read("a: " + "[" * 31 + "]" * 31)
    with pytest.raises(ValueError, match="32 levels"):
        read("a: " + "[" * 32 + "]" * 32)
