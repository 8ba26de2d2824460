import json

import pytest

from skill_mcp_server.upstream.entries import read_entries
from tests.support import write

TOOLS = ["read", "delete", "delete_all"]


def entry_of(world, environ=None, **keys):
    written = keys if "url" in keys else {"command": "server"} | keys
    [entry] = read_entries(
        write(world.root / "host/mcp.json", json.dumps({"mcpServers": {"a": written}})), environ or {}
    )
    return entry


@pytest.mark.parametrize(
    ("keys", "allowed"),
    [
        ({"disabledTools": ["delete"]}, ["read", "delete_all"]),
        ({"disabled_tools": ["delete*"]}, ["read"]),
        ({"excludeTools": ["delete"], "disabledTools": ["read"]}, ["delete_all"]),
        ({"includeTools": ["read(path)", "delete"], "excludeTools": ["delete"]}, ["read"]),
        ({"enabled_tools": ["read"]}, ["read"]),
        ({"allowedTools": ["read"]}, ["read"]),
        ({"tools": ["read"]}, ["read"]),
        ({"tools": ["*"]}, TOOLS),
        ({"tools": {"delete*": False, "read": True}}, ["read"]),
        ({"includeTools": []}, []),
        ({"includeTools": None, "disabledTools": []}, TOOLS),
    ],
)
def test_tools_are_filtered_in_each_hosts_spelling(world, keys, allowed):
    entry = entry_of(world, **keys)
    assert [tool for tool in TOOLS if entry.tool_filter.allows(tool)] == allowed
    assert (entry.fault, entry.warnings) == (None, ())


@pytest.mark.parametrize("names", ["delete, read", {"delete": True}, [["delete"]]])
def test_a_filter_that_cannot_be_read_leaves_no_tool_on(world, names):
    assert '"disabledTools" must be a list of names' in entry_of(world, disabledTools=names).fault


def test_every_key_without_effect_is_named(world):
    local = entry_of(
        world, timeout=60, trust=False, headers={"a": "b"}, tools={"read": {}}, autoApprove=[], disabled=False
    )
    assert local.warnings == ('These keys have no effect here: "timeout", "trust", "headers", "tools".',)
    remote = entry_of(world, url="http://127.0.0.1:1/mcp", envFile=".env", oauth={"clientId": "x"})
    assert remote.warnings == ('These keys have no effect here: "envFile", "oauth".',)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(("folder", "path"), [("host", ".env"), (".", ".env"), (".", "${workspaceFolder}/.env")])
def test_a_file_of_variables_is_read_and_the_entry_overrides_it(world, encoding, folder, path):
    text = "# keys\r\nexport A='a b'\r\nB=file\r\nC=file\r\n\r\nnot a variable\r\nD=\"pa${ss}\" # kept\r\n"
    file = write(world.root / folder / ".env", text.encode(encoding))
    entry = entry_of(world, envFile=path, env={"B": "entry", "C": None})
    assert entry.env == {"A": "a b", "B": "entry", "D": "pa${ss}"}
    assert entry.warnings == (f"{file}:6 is not NAME=VALUE, and is left out.",)


def test_a_missing_file_of_variables_is_named(world):
    entry = entry_of(world, envFile=".env")
    assert entry.fault is None
    assert entry.warnings == (f'Its "envFile" is not at {world.root}/host/.env or {world.root}/.env.',)


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("tools", [{"name": "read", "description": "Reads."}]),
        ("tools", "*"),
        ("environment", "production"),
        ("env_vars", [{"name": "KEY", "source": "local"}]),
        ("transportType", "streamable"),
    ],
)
def test_a_key_that_means_something_else_to_its_host_is_only_named(world, key, value):
    entry = entry_of(world, **{key: value})
    assert (entry.fault, entry.warnings) == (None, (f'These keys have no effect here: "{key}".',))
    assert entry.tool_filter.allows("delete")


def test_a_dollar_inside_a_password_stays(world):
    written = {"A": "pa$HOME-x", "B": "a$$HOME", "C": "/bin:$HOME/bin"}
    assert entry_of(world, {"HOME": "/h"}, env=written).env == written | {"C": "/bin:/h/bin"}


def test_a_null_never_becomes_the_word_none(world):
    local = entry_of(world, args=["a", None, 1, True], env={"A": None}, cwd=None, envFile=None, type=None)
    assert (local.command, local.env, local.cwd) == (("server", "a", "1", "true"), {}, None)
    assert local.warnings == ('A null in "args" is left out.',)
    assert entry_of(world, url="http://127.0.0.1:1/mcp", command=None, headers={"A": None}).headers == {}


def test_the_forms_of_codex_gemini_and_opencode_are_understood(world):
    environ = {"KEY": "value"}
    local = entry_of(
        world,
        environ,
        type="local",
        command=["run", "it"],
        environment={"A": "$KEY", "B": "pa$SWORD"},
        env_vars=["KEY"],
    )
    assert (local.command, local.env) == (("run", "it"), {"KEY": "value", "A": "value", "B": "pa$SWORD"})
    headers = {
        "http_headers": {"A": "a"},
        "env_http_headers": {"B": "KEY", "C": "UNSET"},
        "bearer_token_env_var": "KEY",
    }
    remote = entry_of(world, environ, type="remote", url="http://127.0.0.1:1/sse", **headers)
    assert (remote.transport, remote.headers) == ("sse", {"A": "a", "B": "value", "Authorization": "Bearer value"})
    assert local.warnings == remote.warnings == ()


def test_a_server_that_is_switched_off_in_any_way_is_skipped(world):
    switches = {"a": {"disabled": True}, "b": {"enabled": "false"}, "c": {}, "d": {}, "e": {"enabled": True}}
    servers = {name: {"command": "server"} | switch for name, switch in switches.items()}
    document = {"mcpServers": servers, "mcp": {"allowed": ["a", "b", "c", "e"], "excluded": ["c"]}}
    assert [entry.name for entry in read_entries(write(world.root / "mcp.json", json.dumps(document)), {})] == ["e"]
