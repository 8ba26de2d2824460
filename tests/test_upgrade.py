"""Runs the last release out of git, and then today's code on all that it stored."""

import io
import json
import os
import re
import subprocess
import sys
import tarfile
from contextlib import contextmanager

import httpx2
import pytest
from mcp import Client, StdioServerParameters

from tests.fake_api import says
from tests.http_support import bearer, connect, free_port, link_in, wait_for_log
from tests.support import COMMAND, EXAMPLES, PATIENCE, REPOSITORY, Session, need, write

pytestmark = pytest.mark.anyio

RELEASE = "8a3b010"
LAUNCHER = """\
#!{python}
import os, sys
sys.path.insert(0, {folder!r})
from skill_mcp_server.cli import main
from skill_mcp_server.core import limits
assert limits.__file__.startswith({folder!r})
limits.JOB_AFTER_SECONDS = float(os.environ.get("JOB_AFTER_SECONDS", limits.JOB_AFTER_SECONDS))
main()
"""
USES_ITS_GRANTS = """
echo run >> "$HOME/runs"
echo "runs: $(wc -l < "$HOME/runs" | tr -d ' '), key: ${#API_KEY} characters, data: $(cat "$1")"
"""


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    """Returns the release's command, which lies beside its source and its manual."""
    archive = subprocess.run([need("git"), "-C", REPOSITORY, "archive", RELEASE], capture_output=True, timeout=PATIENCE)
    if archive.returncode:
        pytest.skip("This copy lacks the git history.")
    folder = tmp_path_factory.mktemp("release")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(folder, filter="data")
    command = write(folder / "skill-mcp-server", LAUNCHER.format(python=sys.executable, folder=str(folder)))
    command.chmod(0o755)
    return command


@contextmanager
def serving(command, *flags):
    with subprocess.Popen([command, "serve", *map(str, flags)], stderr=subprocess.PIPE, text=True) as server:
        try:
            yield wait_for_log(server, r"Listening on (\S+),")[1]
        finally:
            server.kill()


def surface_of(reference):
    """Returns each command with its flags, each setting, and each tool with its arguments, as a manual lists them."""
    names, command = set(), None
    for line in reference.read_text().splitlines():
        if found := re.match(r"### `(\w+)", line):
            command = found[1]
            names.add(command)
        elif found := re.match(r"- `(--[\w-]+)", line):
            names.add(f"{command} {found[1]}")
        elif found := re.match(r"\| `([\w-]+)[^`]*` \| ((?:`\w+\??`(?:, )?)*)", line):
            names |= {found[1], *(f"{found[1]} {argument}" for argument in re.findall(r"`(\w+)", found[2]))}
    return names


def test_every_command_flag_tool_and_argument_is_still_there(release):
    released = surface_of(release.with_name("docs") / "reference.md")
    assert {"doctor", "grant --net", "--rate-limit", "wait_for_job cancel"} < released
    assert released - surface_of(REPOSITORY / "docs/reference.md") == set()


def test_settings_grants_secrets_homes_and_usage_go_on(world, release):
    world.skill("api", {"a.sh": USES_ITS_GRANTS})
    data = write(world.home / "data/a.txt", "granted")
    write(world.settings().config, f"skills = [{json.dumps(str(world.skills))}]\nfeedback = true\n")
    run = ("call", "run_skill_script", "skill=api", "script=a.sh", f"args:={json.dumps([str(data)])}")
    world.run("grant", "api", "--env", "API_KEY", "--read", data.parent, stdin="twelve-chars", command=release)
    assert "runs: 1, key: 12 characters, data: granted" in world.run(*run, command=release).stdout
    world.run("call", "report_skill_outcome", "skill=api", "outcome=worked", "note=A lesson.", command=release)

    assert "runs: 2, key: 12 characters, data: granted" in world.run(*run).stdout
    assert "A lesson." in world.run("call", "load_skill", "skill=api").stdout
    world.run("grant", "api", "--revoke")
    assert "granted" not in world.settings().config.read_text()


def test_what_the_commands_print_as_json_keeps_its_keys_and_counts(world, release):
    world.skill("api")
    world.skill("unfinished", description="")
    world.run("call", "load_skill", "skill=api", "--skills", world.skills, command=release)

    def keys_in(value, path=""):
        if isinstance(value, list):
            return set().union(*(keys_in(each, path) for each in value))
        if isinstance(value, dict):
            return set().union(*({f"{path}.{key}"} | keys_in(each, f"{path}.{key}") for key, each in value.items()))
        return set()

    for words in (["list"], ["check"], ["search", "api"], ["call", "search_skills"], ["stats"]):
        before, after = (
            json.loads(world.run(*words, "--json", "--skills", world.skills, command=command).stdout)
            for command in (release, COMMAND)
        )
        assert keys_in(before)
        assert keys_in(before) - keys_in(after) == set(), words
    assert [row["uses"] for row in after["skills"]] == [row["uses"] for row in before["skills"]] != []


async def test_tokens_workspaces_links_and_jobs_go_on(world, release, monkeypatch):
    world.skill("a", {"a.sh": "echo made > made.txt; echo finished"})
    write(world.root / "tokens", "first: first-token\n")
    flags = (world.skills, "--http", free_port(), "--token-file", "tokens")
    monkeypatch.setenv("JOB_AFTER_SECONDS", "0.001")
    with serving(release, *flags) as url:
        async with connect(url) as session:
            text = await session.ok("run_skill_script", skill="a", script="a.sh")
            job = re.search(r"job: (\S+)", text)[1]
            while "finished" not in text:  # Each call waits for the job's end.
                text = await session.ok("wait_for_job", job=job)

    with serving(COMMAND, *flags) as url:
        assert httpx2.get(link_in(text)).text == "made\n"
        assert httpx2.get(f"{url}/files/made.txt", headers=bearer()).text == "made\n"
        async with connect(url, "sse") as session:
            assert "finished" in await session.ok("wait_for_job", job=job)


def test_a_transcript_still_makes_a_draft(world, release, api):
    api.script = [says("It was refunded."), says("---\nname: refund\ndescription: Refunds an order.\n---\nRefund it.")]
    delegate = ("call", "delegate_skill", "skill=compensate-delay", "task=Refund", "--skills", EXAMPLES)
    transcript = re.search("Transcript: (.*)", world.run(*delegate, "--model", "m", command=release).stdout)[1]
    world.run("new", "refund", "--from", transcript, "--model", "m")
    assert "It was refunded." in json.dumps(api.requests[-1])


async def test_a_hosts_entry_starts_todays_server_and_can_be_removed(world, release):
    world.skill("api", body="Released steps.")
    world.run("install", "cursor", world.skills, "--max-tools", "20", command=release)
    file = world.home / ".cursor/mcp.json"
    [entry] = json.loads(file.read_text())["mcpServers"].values()

    # An upgrade puts the new program where the old one was.
    arguments = entry["args"][entry["args"].index("serve") :]
    server = StdioServerParameters(command=COMMAND, args=arguments, env=os.environ | entry.get("env", {}))
    async with Client(server) as client:
        assert "Released steps." in await Session(client).ok("skill_api")
    world.run("install", "cursor", "--remove")
    assert not json.loads(file.read_text()).get("mcpServers")
