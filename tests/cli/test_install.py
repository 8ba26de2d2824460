import json
import os
import pty
import re
import subprocess
import tomllib

import pytest

from tests.support import COMMAND, write

PLACES = {
    "claude-desktop": (".config/Claude/claude_desktop_config.json", "mcpServers"),
    "cursor": (".cursor/mcp.json", "mcpServers"),
    "claude-code": (".claude.json", "mcpServers"),
    "vscode": (".config/Code/User/mcp.json", "servers"),
    "codex": (".codex/config.toml", "mcp_servers"),
    "gemini": (".gemini/settings.json", "mcpServers"),
}


def entry_of(world, host="cursor"):
    name, key = PLACES[host]
    return (tomllib if host == "codex" else json).loads((world.home / name).read_text())[key]["skills"]


@pytest.mark.parametrize("host", PLACES)
def test_each_host_gets_an_entry_that_answers_from_anywhere(world, host):
    world.skill("a")
    assert "The server answered, with 4 tools" in world.run("install", host, "library", "--read-only").stdout
    entry = entry_of(world, host)
    assert (entry["command"], entry["args"]) == (COMMAND, ["serve", str(world.skills), "--read-only"])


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


def test_a_teams_server_is_tried_with_the_token_which_is_not_written(world, monkeypatch):
    token = "a-token-that-is-long-enough"
    serve = [COMMAND, "serve", world.skills, "--http", "0"]
    with subprocess.Popen(
        serve, env=os.environ | {"SKILL_MCP_TOKEN": token}, stderr=subprocess.PIPE, text=True
    ) as server:
        try:
            url = next(found[1] for line in server.stderr if (found := re.search(r"Listening on (\S+),", line)))
            assert "set SKILL_MCP_TOKEN" in world.run("install", "gemini", "--url", url, status=1).stderr
            monkeypatch.setenv("SKILL_MCP_TOKEN", token)
            for host in ("gemini", "codex"):
                assert "The server answered" in world.run("install", host, "--url", url).stdout
        finally:
            server.kill()
    assert entry_of(world, "gemini") == {
        "httpUrl": f"{url}/mcp",
        "headers": {"Authorization": "Bearer ${SKILL_MCP_TOKEN}"},
    }
    assert entry_of(world, "codex") == {"url": f"{url}/mcp", "bearer_token_env_var": "SKILL_MCP_TOKEN"}
