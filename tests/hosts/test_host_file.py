import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from skill_mcp_server.core.errors import Error
from skill_mcp_server.formats.lenient_json import read_object
from skill_mcp_server.hosts.host_file import HostFile
from tests.support import write

ENTRY = {"command": "/a b/é", "args": ["serve", 'C:\\"x"'], "env": {"PATH": "/bin"}}
COMMENTED = """{
\t// "mcpServers": {"skills": 1},
\t"theme": "dark // not a comment", /* kept */
\t"mcpServers": {
\t\t"other": {"command": "x", "n": 1.10} // the last
\t}
}
"""
TOML = """# mine
model = "x"  # kept

[mcp_servers.other]
command = "y"

# about the profile
[profiles.a]
model = 'z'
"""


def put(path, entry, key="mcpServers"):
    file = HostFile(path, key)
    file.put(entry)
    return file.save()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_adding_and_removing_leaves_every_byte_as_it_was(tmp_path, encoding, line_end):
    original = COMMENTED.replace("kept", "café").replace("\n", line_end).encode(encoding)
    path = write(tmp_path / "mcp.json", original)
    assert put(path, ENTRY).read_bytes() == original
    text = path.read_bytes().decode(encoding)
    assert (read_object(text)["mcpServers"]["skills"], text.count("\n")) == (ENTRY, text.count(line_end))
    assert '\n\t\t"skills": {' in text
    put(path, None)
    assert path.read_bytes() == original


@pytest.mark.parametrize(
    "text", [TOML, "", "a = 1", 'mcp_servers = {other = {command = "y"}}\n', 'mcp_servers.other.command = "y"\n[b]\n']
)
def test_toml_keeps_its_comments_and_other_tables(tmp_path, text):
    path = write(tmp_path / "config.toml", text)
    for entry in (ENTRY, ENTRY | {"args": []}, None):
        put(path, entry, "mcp_servers")
        assert HostFile(path, "mcp_servers").entry == entry
        assert re.findall("#.*", path.read_text()) == re.findall("#.*", text)
    assert ("other" in path.read_text()) == ("other" in text)


def test_removing_a_toml_entry_keeps_the_comment_above_the_next_table(tmp_path):
    path = write(tmp_path / "config.toml", TOML.replace("other", "skills"))
    put(path, None, "mcp_servers")
    assert "# about the profile\n[profiles.a]" in path.read_text()


def test_a_comment_stays_above_its_toml_table_through_every_change(tmp_path):
    path = write(tmp_path / "config.toml", TOML)
    for entry in (ENTRY, ENTRY | {"env": {"PATH": "/bin", "NEW": "1"}}, None):
        put(path, entry, "mcp_servers")
        assert "\n\n# about the profile\n[profiles.a]" in path.read_text()
    assert path.read_text() == TOML


GAPS = st.sampled_from(["", " ", "\n  ", " // note, } \n", '/* "note" { */'])


@st.composite
def objects(draw, depth=2):
    keys = draw(st.lists(st.sampled_from(["mcpServers", "skills", "a"]), unique=True))
    members = []
    for key in keys:
        value = draw(objects(depth - 1)) if depth and key != "a" else '["}", 1]'
        members.append(f'{draw(GAPS)}"{key}"{draw(GAPS)}:{value}{draw(GAPS)}')
    inside = ",".join(members)
    if members and draw(st.booleans()):
        inside += ","
    return "{" + inside + draw(GAPS) + "}"


@given(text=objects())
def test_any_layout_takes_the_entry_and_gives_it_up(tmp_path, text):
    file, before = HostFile(tmp_path / "a.json", "mcpServers", data=text.encode()), read_object(text)
    had_entry = file.entry is not None
    file.put(ENTRY)
    assert read_object(file.text)["mcpServers"]["skills"] == ENTRY
    file.put(None)
    assert read_object(file.text).get("a") == before.get("a")
    assert "skills" not in read_object(file.text)["mcpServers"]
    assert had_entry or file.text.count("note") == text.count("note")
    if "note" not in text and not re.search(r",\s*}", text):
        assert json.loads(file.text)


@pytest.mark.parametrize("text", ['{"mcpServers": {', "[]", '{"mcpServers": [1]}', "\0\1\2\3" * 9])
def test_a_file_that_cannot_be_parsed_is_refused(tmp_path, text):
    with pytest.raises(Error, match="left alone"):
        HostFile(write(tmp_path / "mcp.json", text), "mcpServers")


def test_a_link_and_the_permissions_are_kept_and_no_backup_is_overwritten(tmp_path):
    target = write(tmp_path / "dotfiles/mcp.json", "")
    target.chmod(0o640)
    (tmp_path / "mcp.json").symlink_to(target)
    backups = [put(tmp_path / "mcp.json", entry).name for entry in (ENTRY, None)]
    assert backups == ["mcp.json.backup", "mcp.json.backup-2"]
    assert ((tmp_path / "mcp.json").is_symlink(), target.stat().st_mode & 0o777) == (True, 0o640)


def test_the_original_and_the_latest_backups_are_kept_and_so_is_every_file_of_the_users(tmp_path):
    path = write(tmp_path / "mcp.json", "{} // original")
    own = [write(tmp_path / name, "mine") for name in ("mcp.json.backup", "mcp.json.backup-4", "mcp.json.backup-old")]
    backups = [put(path, {"command": f"v{number}"}) for number in range(3)]
    edited = write(backups[1], "edited")
    backups += [put(path, {"command": f"v{number}"}) for number in range(3, 12)]
    assert set(tmp_path.glob("mcp.json.*")) == {*own, backups[0], edited, *backups[-4:]}
    assert backups[0].read_text() == "{} // original"
    assert '"v10"' in backups[-1].read_text()


def test_a_read_only_file_is_left_alone(tmp_path):
    path = write(tmp_path / "mcp.json", "{}")
    path.chmod(0o444)
    with pytest.raises(Error, match="read-only"):
        put(path, ENTRY)
    assert (path.read_text(), list(tmp_path.iterdir())) == ("{}", [path])
