"""The main job and Windows' own pitfalls, through the installed command. `scripts/check-windows` runs these under wine."""

import ctypes
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import sysconfig
from pathlib import Path
from textwrap import dedent

import anyio
import httpx2
import pytest
from mcp import Client, StdioServerParameters

COMMAND = str(Path(sysconfig.get_path("scripts"), "skill-mcp-server.exe"))
AWKWARD = ["R&echo x", 'say "hi"', "%PATH%", "a^b|c", "*", "back\\slash\\", "", "{a,b} ~ '", "résumé 文"]
PATIENCE_MS = 60_000
not_under_wine = pytest.mark.skipif("UNDER_WINE" in os.environ, reason="wine has no junctions, and cannot run bash")


@pytest.fixture(scope="session")
def cache(tmp_path_factory):
    return tmp_path_factory.mktemp("cache")


@pytest.fixture(autouse=True)
def home(tmp_path, cache, monkeypatch):
    folders = {"CONFIG": "config.toml", "STATE_DIR": "state", "SKILLS": "skills", "CACHE_DIR": cache}
    for name, path in folders.items():
        monkeypatch.setenv(f"SKILL_MCP_{name}", str(tmp_path / path))
    monkeypatch.setenv("SKILL_MCP_SANDBOX", "none")
    monkeypatch.setenv("USERPROFILE", str(tmp_path))
    monkeypatch.setenv("APPDATA", str(tmp_path / "AppData/Roaming"))
    monkeypatch.chdir(tmp_path)
    write("config.toml", "")
    write(
        "skills/a/SKILL.md",
        "---\nname: a\ndescription: Does a thing that is worth describing.\n---\nFollow these steps.",
    )
    return tmp_path


def write(path, text):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(dedent(text), encoding="utf-8")


def command(*arguments, status=0):
    done = subprocess.run([COMMAND, *map(str, arguments)], input="", capture_output=True, encoding="utf-8", timeout=600)
    assert done.returncode == status, done.stdout + done.stderr
    assert "Traceback" not in done.stderr
    return done.stdout + done.stderr


def run(name, text, *arguments, flags=(), status=0):
    write(f"skills/a/{name}", text)
    call = ("call", "run_skill_script", "skill=a", f"script={name}", f"args:={json.dumps(arguments)}")
    return command(*call, *flags, status=status)


def wait_for_the_end_of(pid):
    synchronize, signalled = 0x100000, 0
    handle = ctypes.windll.kernel32.OpenProcess(synchronize, False, pid)
    assert not handle or ctypes.windll.kernel32.WaitForSingleObject(handle, PATIENCE_MS) == signalled


def test_a_host_that_starts_the_installed_entry_loads_a_skill_and_runs_its_script(home):
    write("skills/a/make.py", "open('made.txt', 'w').write('made'); print('done')")
    assert "The server answered" in command("install", "claude-desktop")
    entry = json.loads((home / "AppData/Roaming/Claude/claude_desktop_config.json").read_bytes())["mcpServers"][
        "skills"
    ]

    async def use():
        async with Client(StdioServerParameters(**entry)) as client:
            loaded = await client.call_tool("skill_a", {})
            ran = await client.call_tool("run_skill_script", {"skill": "a", "script": "make.py"})
        return loaded.content[0].text, ran.content[0].text

    loaded, ran = anyio.run(use)
    assert "Follow these steps." in loaded
    assert ran.startswith("exit code: 0\ndone")
    assert (home / "skill-workspace/made.txt").read_text() == "made"


def allow_in_the_console(page):
    """Signs in by the link of `open --print`, and answers a request with Always allow."""
    printed = command("open", "--print")
    process_id = int(re.search(r"process (\d+)", printed)[1])
    try:
        link = printed.splitlines()[0]
        with httpx2.Client(trust_env=False, follow_redirects=True, timeout=PATIENCE_MS / 1000) as browser:
            browser.base_url = browser.get(link).url
            assert "Run without a sandbox" in browser.get(page).text
            origin = link.partition("/console/")[0]
            browser.post(page, headers={"origin": origin}, data={"decision": "always"}).raise_for_status()
    finally:
        os.kill(process_id, signal.SIGTERM)
        wait_for_the_end_of(process_id)


def test_a_script_runs_only_once_the_user_has_allowed_it_in_the_console(home):
    write("skills/a/make.py", "open('made.txt', 'w').write('made')")
    made = home / "skill-workspace/made.txt"
    server = StdioServerParameters(command=COMMAND, args=["serve", "--sandbox", "auto"], env=dict(os.environ))
    call = {"skill": "a", "script": "make.py"}

    async def use():
        async with Client(server) as client:
            refused = await client.call_tool("run_skill_script", call)
            link = re.search(r"approve: (\S+)", refused.content[0].text)[1]
            assert "Open the console" in httpx2.get(link, trust_env=False, timeout=PATIENCE_MS / 1000).text
            allow_in_the_console(link.partition("/console/")[2])
            assert not made.exists()
            return await client.call_tool("run_skill_script", call)

    assert anyio.run(use).content[0].text.startswith("exit code: 0")
    assert made.read_text() == "made"


def test_doctor_does_the_main_job_or_says_why_not():
    assert "The script made a file" in command("doctor")
    assert "No code will run" in command("doctor", "--sandbox", "auto", status=1)


def test_libraries_find_the_systems_variables_and_no_others(monkeypatch):
    monkeypatch.setenv("SERVER_KEY", "value-of-the-key")
    script = (
        "import getpass, os, polars; print(getpass.getuser(), polars.Series([1, 2]).sum(), 'SERVER_KEY' in os.environ)"
    )
    assert f"{os.environ['USERNAME']} 3 False" in run("a.py", script)


def test_python3_is_the_environments_python():
    script = "import subprocess; subprocess.run('python3 -c \"import sys; print(sys.prefix)\"', shell=True, check=True)"
    assert os.environ["SKILL_MCP_STATE_DIR"] in run("a.py", script)


@pytest.mark.parametrize(
    ("name", "script"),
    [
        ("a.py", "import json, sys; print(json.dumps(sys.argv[1:]))"),
        ("a.js", "console.log(JSON.stringify(process.argv.slice(2)))"),
        ("a.ts", "const words: string[] = process.argv.slice(2); console.log(JSON.stringify(words))"),
        pytest.param(
            "a.sh", "python3 -c 'import json, sys; print(json.dumps(sys.argv[1:]))' \"$@\"", marks=not_under_wine
        ),
    ],
)
def test_arguments_arrive_as_they_were_given(name, script):
    assert json.loads(run(name, script, *AWKWARD).splitlines()[1]) == AWKWARD


def test_no_batch_file_is_given_a_scripts_arguments(home, monkeypatch):
    write("programs/odd.cmd", "@echo %*")
    monkeypatch.setenv("PATH", f"{home / 'programs'};{os.environ['PATH']}")
    assert "is a batch file" in run("a", "#!/usr/bin/env odd", "R&echo x", status=1)


def test_a_projects_own_git_is_not_run(home):
    write("git.bat", f'@echo ran> "{home}\\ran"')
    command("stats")
    command("list", f"git+{home.as_uri()}/nothing", status=2)
    assert not (home / "ran").exists()


def test_wsls_launcher_is_not_taken_for_bash(home, monkeypatch):
    (home / "System32").mkdir()
    shutil.copy(sys.executable, home / "System32/bash.exe")
    monkeypatch.setenv("PATH", f"{home / 'System32'};{os.environ['PATH']}")
    [bash] = [each for each in json.loads(command("doctor", "--json"))["checks"] if each["subject"] == "bash"]
    assert "System32" not in bash["message"]


@pytest.mark.parametrize(
    "path", [".mcp.json.", ".mcp.json ", ".git./hooks/x", ".mcp.json::$DATA", ".MCP.json", "a.txt:b", "NUL"]
)
def test_no_spelling_makes_a_protected_or_invisible_file(home, path):
    command("call", "write_workspace_file", f"path={path}", "content=x", status=1)
    assert os.listdir(home / "skill-workspace") == []


def test_no_spelling_reads_a_skills_secrets():
    write("skills/a/.env", "KEY=private")
    for path in (".env.", ".env::$DATA", ".ENV"):
        assert "private" not in command("call", "read_skill_file", "skill=a", f"path={path}", status=1)


LINGER = """
    import subprocess, sys, threading
    child = subprocess.Popen([sys.executable, "-c", "import threading; threading.Event().wait()"])
    print(child.pid)
    if sys.argv[1:]:
        threading.Event().wait()
"""


def test_children_end_with_their_script():
    wait_for_the_end_of(int(run("a.py", LINGER).splitlines()[1]))


def test_children_end_at_the_timeout():
    output = run("a.py", LINGER, "and wait", flags=("--timeout", 15), status=1)
    assert "timed out" in output
    wait_for_the_end_of(int(output.splitlines()[1]))


def test_a_writable_copy_gets_the_authors_edits():
    command("grant", "a", "--writable")
    assert "first" in run("a.py", "print('first')")
    assert "second" in run("a.py", "print('second')")


def test_a_command_in_a_hint_is_written_for_powershell(home):
    write("R&D's skills/b/SKILL.md", "---\nname: b\ndescription: Asks a shop.\nrequires: {env: [SHOP_KEY]}\n---\nAsk.")
    hint = command("call", "skill_b", "--skills", "R&D's skills")
    assert f"--skills '{home}\\R&D''s skills'" in hint


@not_under_wine
def test_a_granted_folder_is_in_the_skills_home(home):
    write("Downloads/letter.txt", "Hello.")
    script = "import pathlib; print((pathlib.Path.home() / 'Downloads/letter.txt').read_text())"
    assert "Hello." in run("a.py", script, flags=("--allow-read", home / "Downloads"))


@not_under_wine
def test_a_skill_that_is_linked_by_a_junction_can_read_its_files(home):
    write("elsewhere/b/SKILL.md", "---\nname: b\ndescription: Is linked in by a junction.\n---\nRead notes.md.")
    write("elsewhere/b/notes.md", "Hello.")
    subprocess.run(["cmd", "/c", "mklink", "/J", home / "skills/b", home / "elsewhere/b"], check=True)
    assert "Hello." in command("call", "read_skill_file", "skill=b", "path=notes.md")


def test_the_files_made_in_a_large_workspace_are_found_by_events(home):
    for number in range(300):
        write(f"skill-workspace/old/{number}.txt", "")
    code = (
        "import os; os.makedirs('new/deep'); open('new/deep/made.txt', 'w').close(); open('old/7.txt', 'a').write('x')"
    )
    printed = run("make.py", code)
    assert "no file events" not in printed
    listed = [line.split()[1] for line in printed.splitlines() if line.startswith("- ")]
    assert listed == [str(home / "skill-workspace" / name) for name in ("old/7.txt", "new/deep/made.txt")]
    assert sorted(os.listdir("skill-workspace")) == ["new", "old"]


def test_a_read_only_file_is_not_overwritten():
    write("skill-workspace/a.txt", "old")
    command("call", "write_workspace_file", "path=a.txt", "content=new", "replace=old")
    os.chmod("skill-workspace/a.txt", 0o444)
    assert "is read-only" in command("call", "write_workspace_file", "path=a.txt", "content=newer", status=1)
    assert Path("skill-workspace/a.txt").read_text() == "new"
