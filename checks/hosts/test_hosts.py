"""Installs the server into real hosts, and checks what their model receives. `scripts/check-hosts` runs these."""

import base64
import json
import re
import subprocess

import pytest

from checks.hosts.scripted_model import results
from tests.support import COMMAND, skill_text, write

PAINT = """
    import random, struct, zlib

    def chunk(kind, data):
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    rows = b"".join(b"\\0" + random.Random(y).randbytes(64 * 3) for y in range(64))
    head = chunk(b"IHDR", struct.pack(">IIBBBBB", 64, 64, 8, 2, 0, 0, 0))
    with open("out.png", "wb") as file:
        file.write(b"\\x89PNG\\r\\n\\x1a\\n" + head + chunk(b"IDAT", zlib.compress(rows)) + chunk(b"IEND", b""))
    print("PAINTED")
"""
# Hosts count bytes, characters, escaped JSON or lines, and each kind of line is the worst for one of those.
LINES = {
    "prose": ("Read the order, check the date against the policy, and then write down what was agreed.", 900),
    "short": ("", 4500),
    "Chinese": ("整理发票并生成报告，然后核对日期。", 1200),
    "quotes": ('"a": "\\\\b",\t' * 5, 1200),
}


def skill(host, name, body="Say hello.", **scripts):
    """Adds a skill, and returns its source."""
    source = host.home / "my-skills"
    write(source / name / "SKILL.md", skill_text(name, description=f"DESCRIPTION-OF-{name}.", body=body))
    for stem, text in scripts.items():
        write(source / name / f"{stem}.py", text)
    return source


def paint(host):
    return skill(host, "paint", "PAINT-BODY", paint=PAINT)


def received(host):
    """Each result as it first reached the model. Gemini CLI later shortens old ones, to save context."""
    return [results(turn)[-1][0] for turn in host.model.turns[1:]]


def load_and_run(host, workspace):
    host.ask(host.call("load_skill", skill="paint"), host.call("run_skill_script", skill="paint", script="paint.py"))
    (loaded, _), (printed, images) = results(host.model.turns[-1])
    [made] = workspace.rglob("out.png")
    assert "PAINT-BODY" in loaded
    assert "PAINTED" in printed
    assert images == [base64.b64encode(made.read_bytes()).decode()]


def test_the_users_entry(host):
    host.install(paint(host))
    load_and_run(host, host.home / "skill-workspace")


def test_a_projects_entry(host):
    host.install(paint(host), "--project")
    load_and_run(host, host.project)


def test_a_teams_server(host):
    host.env["SKILL_MCP_TOKEN"] = "a-token-for-this-check-0123456789abcdef"
    command = [COMMAND, "serve", paint(host), "--http", "0"]
    with subprocess.Popen(command, env=host.env, cwd=host.project, stderr=subprocess.PIPE, text=True) as server:
        try:
            url = next(found[1] for line in server.stderr if (found := re.search(r"Listening on (\S+),", line)))
            host.install("--url", url)
            load_and_run(host, host.home / "skill-workspace")
        finally:
            server.terminate()


def test_long_skills_and_long_output_arrive_whole(host):
    bodies = {
        kind: "\n".join(f"L{number:05} {line}" for number in range(count)) for kind, (line, count) in LINES.items()
    }
    for kind, body in bodies.items():
        source = skill(host, kind, body, show=f"print({body!r})")
    host.install(source)
    steps = []

    def read_on(request):
        """Follows the last result's directions, as a model would."""
        last = results(request)[-1][0]
        if more := re.search(r"call load_skill with skill=(\w+) and offset=(\d+)", last):
            return host.call("load_skill", skill=more[1], offset=int(more[2]))
        return None

    for kind in bodies:
        steps += [host.call("load_skill", skill=kind), read_on, read_on, read_on]
    host.ask(*steps)
    numbers = [int(number) for number in re.findall(r"(?m)^L(\d{5})", "\n".join(received(host)))]
    assert numbers == [number for _, count in LINES.values() for number in range(count)]

    host.ask(*(host.call("run_skill_script", skill=kind, script="show.py") for kind in bodies))
    for text, (_, count) in zip(received(host), LINES.values(), strict=True):
        head, tail = re.split(r"\[[\d,]+ characters are left out.*offset=\d+\.\]", text)
        first, last = ([int(number) for number in re.findall(r"L(\d{5})", part)] for part in (head, tail))
        assert first == list(range(len(first)))
        assert last == list(range(last[0], count))


def test_a_skill_that_is_added_during_the_chat_can_be_loaded(host):
    host.install(paint(host))

    def add(request):
        skill(host, "fresh", "FRESH-BODY")

    def load_until_found(request):
        if "FRESH-BODY" in results(request)[-1][0]:
            return None
        # Gemini CLI takes five equal calls for a loop.
        return host.call("load_skill", skill="fresh", arguments={"task": f"Try {len(host.model.turns)}."})

    host.ask(host.call("load_skill", skill="paint"), add, *[load_until_found] * 30)
    assert "FRESH-BODY" in received(host)[-1]


def test_the_first_request_knows_the_skills_of_a_server_that_starts_slowly(host):
    host.install(paint(host))
    slow = write(host.home / "slow-skill-mcp-server", f'#!/bin/sh\nsleep 3\nexec {COMMAND} "$@"\n')
    slow.chmod(0o755)
    host.write(host.file, (host.home / host.file).read_text().replace(f'"{COMMAND}"', f'"{slow}"'))
    host.ask()
    first = json.dumps(host.model.turns[0])
    assert all(words in first for words in ("This server holds skills", "run_skill_script", "DESCRIPTION-OF-paint"))


@pytest.mark.parametrize("host", ["codex"], indirect=True)
def test_harmless_calls_need_no_approval(host):
    host.install(paint(host))
    calls = [host.call("load_skill", skill="paint"), host.call("wait_for_job", job="none")]
    host.ask(*calls, host.call("run_skill_script", skill="paint", script="paint.py"), approve=False)
    loaded, waited, ran = received(host)
    assert ("PAINT-BODY" in loaded, "No job" in waited, "PAINTED" in ran) == (True, True, False)
