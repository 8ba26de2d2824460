import pytest

from skill_mcp_server.core.errors import Error
from skill_mcp_server.sources.spellings import read_address

HUB = "git+https://github.com/o/r"


@pytest.mark.parametrize(
    ("text", "source", "folder", "names"),
    [
        ("o/r", HUB, "", ()),
        (" `o/r` \r\n", HUB, "", ()),
        ("o/r/sub/path", HUB, "sub/path", ()),
        ("github:o/r", HUB, "", ()),
        ("gitlab:g/sub/r", "git+https://gitlab.com/g/sub/r", "", ()),
        ("o/r@pdf", HUB, "", ("pdf",)),
        ("o/r#v1", f"{HUB}@v1", "", ()),
        ("o/r#feature/x@pdf", f"{HUB}@feature/x", "", ("pdf",)),
        ("github.com/o/r", HUB, "", ()),
        ("https://www.github.com/o/r/?tab=readme-ov-file#readme", HUB, "", ()),
        ("https://token@github.com/o/r.git", HUB, "", ()),
        ("https://github.com/o/r/tree/main/skills/pdf", HUB, "main/skills/pdf", ()),
        ("https://github.com/o/r/blob/main/my%20skill/SKILL.md", HUB, "main/my skill", ()),
        ("https://git.example/g/s/r/-/tree/v1/a", "git+https://git.example/g/s/r", "v1/a", ()),
        ("git@host:o/r.git#v1@pdf", "git+git@host:o/r.git@v1", "", ("pdf",)),
        (f"{HUB}@v1#subdirectory=a", f"{HUB}@v1", "a", ()),
        ("https://github.com/o/r/archive/main.zip", "https://github.com/o/r/archive/main.zip", "", ()),
        ("example.com", "https://example.com", "", ()),
        ("$ npx skills add o/r --skill a b -a codex -y", HUB, "", ("a", "b")),
        ("npx -y skills@latest add -g o/r --skill='My Skill'", HUB, "", ("My Skill",)),
        ("git clone --depth 1 -b v1 https://git.example/r ~/x", "git+https://git.example/r@v1", "", ()),
        ("```bash\n/plugin marketplace add o/r\n/plugin install docs@market\n```", HUB, "", ("docs",)),
    ],
)
def test_each_spelling(tmp_path, text, source, folder, names):
    address = read_address(text, base=tmp_path)
    assert (address.source, address.folder, address.names) == (source, folder, names)


def test_a_path_that_exists_wins(tmp_path):
    (tmp_path / "o/r").mkdir(parents=True)
    assert read_address("o/r", base=tmp_path).source == str(tmp_path / "o/r")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "Give one address"),
        ("pdf", "neither a file nor an address"),
        ("ext::sh -c id", "neither a file nor an address"),
        ("http://[", "not a valid address"),
        ("/plugin install docs@market", "not where its marketplace is"),
    ],
)
def test_what_is_no_address_is_refused(tmp_path, text, cause):
    with pytest.raises(Error, match=cause):
        read_address(text, base=tmp_path)
