import base64
import json
import os
import pty
import re
import subprocess
import tomllib
from urllib.parse import parse_qs, urlsplit

import pytest

from tests.support import COMMAND, EXAMPLES, need, skill_text, write

pytestmark = pytest.mark.slow

PLACES = {
    "claude-desktop": (".config/Claude/claude_desktop_config.json", "mcpServers"),
    "cursor": (".cursor/mcp.json", "mcpServers"),
    "claude-code": (".claude.json", "mcpServers"),
    "vscode": (".config/Code/User/mcp.json", "servers"),
    "codex": (".codex/config.toml", "mcp_servers"),
    "gemini": (".gemini/settings.json", "mcpServers"),
    "opencode": (".config/opencode/opencode.json", "mcp"),
}
WAITING = {
    "claude-code": {"alwaysLoad": True},
    "codex": {"omit_tools_from": ["deferred"], "required": True, "startup_timeout_sec": 60},
    "opencode": {"timeout": 60_000},
}


def entry_of(world, host="cursor"):
    name, key = PLACES[host]
    return (tomllib if host == "codex" else json).loads((world.home / name).read_text())[key]["skills"]


@pytest.mark.parametrize("host", PLACES)
def test_each_host_gets_an_entry_that_answers_from_anywhere(world, host):
    world.skill("a")
    assert "The server answered, with 4 tools" in world.run("install", host, "library", "--read-only").stdout
    entry = entry_of(world, host)
    command = entry["command"] if host == "opencode" else [entry["command"], *entry["args"]]
    assert command == [COMMAND, "serve", str(world.skills), "--read-only"]
    assert entry.items() >= WAITING.get(host, {}).items()


def test_a_second_run_changes_nothing_and_a_new_one_keeps_what_the_user_added(world):
    write(world.home / ".config/skill-mcp-server/config.toml", "max-tools = 9")
    world.run("install", "cursor", "library")
    path = world.home / ".cursor/mcp.json"
    write(path, path.read_text().replace('"PATH"', '"ANTHROPIC_API_KEY": "mine", "PATH"'))
    assert "already has this entry" in world.run("install", "cursor", "library").stdout
    assert os.listdir(path.parent) == ["mcp.json"]
    world.run("install", "cursor", "library", "--model", "m")
    assert (entry_of(world)["args"][2:], entry_of(world)["env"]["ANTHROPIC_API_KEY"]) == (["--model", "m"], "mine")
    assert (
        "never opened"
        in world.run("call", "read_workspace_file", f"path={path}.backup", "--allow-read", world.home, status=1).stdout
    )

    world.skills.rmdir()
    assert f"names {world.skills}, which is not there" in world.run("doctor", status=1).stdout
    world.run("install", "cursor", "--remove")
    assert json.loads(path.read_text()) == {"mcpServers": {}}


def test_print_and_a_broken_file_change_nothing(world):
    path = write(world.root / ".vscode/mcp.json", '{\n"servers": {')
    printed = json.loads(world.run("install", "vscode", "library", "--project", "--print").stdout)["servers"]["skills"]
    assert (printed["type"], printed["args"][-2:]) == ("stdio", ["--workspace", str(world.root)])
    assert "mcp.json:2" in world.run("install", "vscode", "library", "--project", status=1).stderr
    assert (path.read_text(), os.listdir(path.parent)) == ('{\n"servers": {', ["mcp.json"])


def test_an_entry_that_does_not_answer_is_reported(world):
    done = world.run("install", "cursor", "library", "--hooks", write(world.root / "h.py", "1 / 0"), status=1)
    assert "ZeroDivisionError" in done.stderr
    assert "did not answer" in done.stderr


def test_at_a_terminal_it_offers_the_users_folders_once(world):
    (world.home / "Downloads").mkdir()
    for typed, asked in ((b"y\n", True), (b"n\n", False)):
        keyboard, terminal = pty.openpty()
        os.write(keyboard, typed)
        done = subprocess.run([COMMAND, "install", "cursor", "library"], stdin=terminal, capture_output=True, text=True)
        os.close(keyboard), os.close(terminal)
        assert ("Let skills read Downloads?" in done.stderr) == asked
        assert entry_of(world)["args"][-2:] == ["--allow-read", str(world.home / "Downloads")]


def test_a_teams_server_is_tried_with_the_token_which_is_written_only_where_it_must_be(world, monkeypatch):
    need("npx")
    token = "a-token-that-is-long-enough"
    serve = [COMMAND, "serve", world.skills, "--http", "0"]
    with subprocess.Popen(
        serve, env=os.environ | {"SKILL_MCP_TOKEN": token}, stderr=subprocess.PIPE, text=True
    ) as server:
        try:
            url = next(found[1] for line in server.stderr if (found := re.search(r"Listening on (\S+),", line)))
            assert "set SKILL_MCP_TOKEN" in world.run("install", "gemini", "--url", url, status=1).stderr
            monkeypatch.setenv("SKILL_MCP_TOKEN", token)
            for host in ("gemini", "codex", "opencode", "vscode"):
                assert "The server answered" in world.run("install", host, "--url", url).stdout
            desktop = write(world.home / PLACES["claude-desktop"][0], "{}")
            world.run("install", "claude-desktop", "--url", url)
            monkeypatch.delenv("SKILL_MCP_TOKEN")
            assert "already has" in world.run("install", "claude-desktop", "--url", url).stdout
        finally:
            server.kill()
    assert (token in desktop.read_text(), desktop.stat().st_mode & 0o077) == (True, 0)
    assert entry_of(world, "gemini") == {
        "httpUrl": f"{url}/mcp",
        "headers": {"Authorization": "Bearer ${SKILL_MCP_TOKEN}"},
    }
    assert entry_of(world, "codex") == {
        "url": f"{url}/mcp",
        "bearer_token_env_var": "SKILL_MCP_TOKEN",
        "omit_tools_from": ["deferred"],
        "startup_timeout_sec": 60,
    }
    assert entry_of(world, "opencode")["headers"] == {"Authorization": "Bearer {env:SKILL_MCP_TOKEN}"}
    [asked] = json.loads((world.home / PLACES["vscode"][0]).read_text())["inputs"]
    assert entry_of(world, "vscode")["headers"] == {"Authorization": f"Bearer ${{input:{asked['id']}}}"}


def test_another_products_entry_of_the_same_name_is_left_alone(world):
    text = '{"mcpServers": {"skills": {"command": "npx", "args": ["other"]}}}'
    path = write(world.home / ".cursor/mcp.json", text)
    for more in ("library", "--remove"):
        assert "starts another program" in world.run("install", "cursor", more, status=1).stderr
    assert "starts another program" in world.run("doctor").stdout
    assert path.read_text() == text


def test_the_user_is_told_what_a_host_serves_and_what_it_no_longer_does(world, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_BASE_URL", "http://user:password@127.0.0.1:9")
    world.run("install", "cursor", "library", "--feedback")
    assert "ANTHROPIC_BASE_URL" not in entry_of(world)["env"]
    assert f"runs: serve {world.skills} --feedback" in world.run("doctor").stdout
    assert "No host serves" not in world.run("new", "a", "--skills", "library").stdout
    assert f"No host serves {world.root}/elsewhere" in world.run("new", "a", "--skills", "elsewhere").stdout
    said = world.run("install", "cursor", "library", "--model", "m").stdout
    assert f"Before: serve {world.skills} --feedback\n" in said
    assert "add ANTHROPIC_API_KEY" in said
    assert entry_of(world)["env"]["ANTHROPIC_BASE_URL"] == "http://127.0.0.1:9"


def test_a_projects_skills_do_not_get_grants_by_name_just_for_being_there(world):
    world.skill("../skills/pdf")
    granting = ("install", "cursor", "--print", "--allow-env", "pdf:KEY")
    assert "give that folder as a source" in world.run(*granting, status=2).stderr
    for arguments in ((*granting, "skills"), granting[:3]):
        assert str(world.root / "skills") in world.run(*arguments).stdout


def test_the_users_own_start_up_keys_and_file_are_kept(world):
    path = write(world.home / ".config/opencode/opencode.jsonc", '{\n  // Mine.\n  "share": "disabled"\n}')
    world.run("install", "opencode", "library")
    write(path, path.read_text().replace("60000", "99").replace('"PATH"', '"MINE": "1", "PATH"'))
    world.run("install", "opencode", "library", "--feedback")
    assert all(part in path.read_text() for part in ("// Mine.", '"timeout": 99', '"MINE": "1"', "--feedback"))
    assert not path.with_suffix(".json").exists()


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [
        (["claude-desktop"], "quit it"),
        (["gemini"], "folder that you trust"),
        (["codex", "--project"], "trust this folder"),
    ],
)
def test_it_says_what_the_host_still_needs(world, arguments, advice):
    assert advice in world.run("install", *arguments, "library", "--read-only").stdout


def test_it_warns_when_the_host_reads_the_same_skills_itself(world):
    def warning(host, source):
        return world.run("install", host, source, "--print").stderr

    write(world.home / ".agents/skills/a/SKILL.md", skill_text("a"))
    assert "twice" in warning("codex", world.home / ".agents/skills")
    assert "twice" not in warning("claude-code", world.home / ".agents/skills")
    (world.home / ".claude/skills").mkdir(parents=True)
    (world.home / ".claude/skills/b").symlink_to(world.skill("b"))
    assert f"reads the skills in {world.home}/.claude/skills by itself" in warning("claude-code", world.skills)
    assert "twice" not in warning("claude-desktop", world.skills)


@pytest.mark.parametrize(
    ("host", "variable", "usual"), [("claude-code", "CLAUDE_CONFIG_DIR", ".claude"), ("codex", "CODEX_HOME", ".codex")]
)
def test_the_warning_follows_a_hosts_folder_that_was_moved(world, monkeypatch, host, variable, usual):
    monkeypatch.setenv(variable, str(world.home / "moved"))
    for folder, warns in (("moved", True), (usual, False)):
        write(world.home / folder / "skills/a/SKILL.md", skill_text("a"))
        assert ("twice" in world.run("install", host, world.home / folder / "skills", "--print").stderr) == warns


def test_cursors_link_holds_the_printed_entry(world):
    (world.root / "résumés ~~~ ???").mkdir()
    done = world.run("install", "cursor", "résumés ~~~ ???", "--print")
    link = urlsplit(re.search(r"cursor://\S+", done.stderr)[0])
    query = parse_qs(link.query)
    assert (link.netloc, link.path, query["name"]) == ("anysphere.cursor-deeplink", "/mcp/install", ["skills"])
    assert json.loads(base64.b64decode(query["config"][0])) == json.loads(done.stdout)["mcpServers"]["skills"]


def test_plain_commands_see_the_installed_skills_and_say_so_but_serve_does_not(world, monkeypatch):
    world.skill("invoices", description="Sorts invoices by their date.")
    world.run("install", "claude-desktop", f"my={world.skills}", "--read-only")
    monkeypatch.chdir(EXAMPLES.parent)
    for command, expected in (
        (["list"], "1 skill from my="),
        (["search", "invoices"], "- my-invoices:"),
        (["grant", "my-invoices", "--net"], "my-invoices holds: net"),
        (["stats"], "Unused: my-invoices"),
        (["doctor", "--read-only"], "1 skill from my="),
        (["new", "receipts"], f"Made {world.skills}/receipts/SKILL.md"),
    ):
        done = world.run(*command)
        assert expected in done.stdout
        assert f"Including the skills that Claude Desktop serves: my={world.skills}" in done.stderr
    assert "invoices" not in world.run("list", EXAMPLES).stdout
    assert f"skills from {EXAMPLES}." in world.run("serve").stderr


def test_a_projects_entry_cannot_lead_a_plain_command_out_of_the_project(world):
    sources = [f"git+{world.root.as_uri()}/nothing", str(EXAMPLES), str(world.skills)]
    arguments = ["serve", "--state-dir", "/elsewhere", *sources]
    write(world.root / ".mcp.json", json.dumps({"mcpServers": {"skills": {"command": COMMAND, "args": arguments}}}))
    done = world.run("list")
    assert f"from {world.skills}\n" in done.stdout
    assert f"also names {EXAMPLES}. To include it" in done.stderr
    assert "starts the server with --state-dir /elsewhere" in done.stderr


def test_a_source_that_has_gone_is_named_and_stops_no_command(world):
    world.run("install", "cursor", "library", "--sandbox", "none", "--workspace", "work")
    report = world.run("doctor").stdout
    assert all(
        part in report for part in ("with --sandbox none", "It could not reach", f"{world.root}/work (Cursor's)")
    )
    world.skills.rmdir()
    assert f"The source {world.skills} does not exist" in world.run("list").stderr
    assert f"install cursor {world.skills} --workspace" in world.run("doctor", status=1).stdout


def test_the_home_folder_is_no_project(world, monkeypatch):
    monkeypatch.chdir(world.home)
    assert "all of your home" in world.run("install", "cursor", "--project", status=2).stderr


def test_help_shows_a_commands_own_options_and_the_settings_on_request(world):
    own, everything = world.run("install", "--help").stdout, world.run("install", "--help-all").stdout
    assert ("--print" in own, "--help-all" in own, "--rate-limit" in own) == (True, True, False)
    assert ("--print" in everything, "--rate-limit N" in everything) == (True, True)
