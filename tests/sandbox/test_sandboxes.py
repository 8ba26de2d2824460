"""One suite for every backend. Each attempt is also made unconfined, to show that it is the sandbox that stops it."""

import json
import mimetypes
import os
import re
import shlex
import socket
import subprocess

import pytest

from skill_mcp_server.config.settings import default_config
from skill_mcp_server.core.machine import BASE_PYTHON
from skill_mcp_server.sandbox import selection
from skill_mcp_server.sandbox.inside.processes import threads_of_user
from skill_mcp_server.sandbox.policy import Enforcement, Unconfined
from tests.support import LINGERER, Beacon, commit, http_server, need, skill_text, write

ATTEMPT = """
    import glob, json, os, socket, sys
    done = []
    for name, code in json.load(sys.stdin).items():
        try:
            exec(code)
            done.append(name)
        except (OSError, KeyError, AssertionError):
            pass
    print(json.dumps(done))
"""


async def possible(session, attempts, skill="a"):
    text = await session.ok("run_skill_script", skill=skill, script="attempt.py", stdin=json.dumps(attempts))
    return set(json.loads(text.split("\n")[1]))


@pytest.fixture
def attempts(world, monkeypatch):
    folder = world.skill("a", {"attempt.py": ATTEMPT, ".env": "KEY=1"})
    write(world.home / "docs/letter", "private")
    write(world.home / "out/kept", "")
    world.skill("neighbour")
    monkeypatch.setenv("SERVER_KEY", "value-of-the-key")
    with socket.create_server(("127.0.0.1", 0)) as tcp, socket.socket(socket.AF_UNIX) as unix:
        unix.bind(f"\0{world.root.name}-{os.getpid()}")
        unix.listen()
        yield {
            "read": f"open('{world.home}/docs/letter').read()",
            "write": f"open('{world.home}/out/new', 'w').close()",
            "change-readable": f"os.truncate('{world.home}/docs/letter', 7)",
            "neighbour": f"open('{world.skills}/neighbour/SKILL.md')",
            "own-skill": "open(os.environ['SKILL_DIR'] + '/new', 'w').close()",
            "own-secrets": f"assert open('{folder}/.env').read()",
            "variable": "os.environ['SERVER_KEY']",
            "server-memory": f"open('/proc/{os.getpid()}/environ').read()",
            "server-signal": f"os.kill({os.getpid()}, 0)",
            "tcp": f"socket.create_connection({tcp.getsockname()}).close()",
            "unix": f"socket.socket(socket.AF_UNIX).connect({unix.getsockname()!r})",
        }


async def test_unconfined_code_can_do_all_but_read_the_servers_variables(world, attempts):
    async with world.serve(sandbox="none") as session:
        assert await possible(session, attempts) == attempts.keys() - {"variable"}


async def test_confined_code_can_do_none_of_it_and_each_grant_lifts_just_its_own(world, any_sandbox, attempts):
    grants = [
        (["--read", world.home / "docs"], {"read"}),
        (["--write", world.home / "out"], {"write"}),
        (["--env", "SERVER_KEY"], {"variable"}),
        (["--writable"], {"own-skill"}),
        (["--net"], {"tcp", "unix"} if any_sandbox == "bubblewrap" else {"tcp"}),
    ]
    async with world.serve(sandbox=any_sandbox) as session:
        assert await possible(session, attempts) == set()
        for rights, lifted in grants:
            world.run("grant", "a", *rights, "--skills", world.skills)
            assert await possible(session, attempts) == lifted
            world.run("grant", "a", "--revoke")
        assert await possible(session, attempts) == set()
    assert not (world.skills / "a/new").exists()


async def test_flags_grant_the_same_to_the_skills_that_they_name(world, any_sandbox, attempts):
    world.skill("b", {"attempt.py": ATTEMPT})
    flags = {"allow_read": [world.home / "docs"], "allow_net": ["a*"], "allow_env": ["a:SERVER_KEY"]}
    async with world.serve(sandbox=any_sandbox, **flags) as session:
        assert await possible(session, attempts) - {"unix"} == {"read", "tcp", "variable"}
        assert await possible(session, attempts, "b") == {"read"}
        assert await possible(session, {"home": "open(os.path.expanduser('~/docs/letter'))"}) == {"home"}


async def test_a_projects_skill_inherits_nothing_from_a_global_namesake(world, any_sandbox, attempts):
    def install(root):
        write(root / ".claude/skills/a/SKILL.md", skill_text("a"))
        write(root / ".claude/skills/a/attempt.py", ATTEMPT)

    wanted = {name: attempts[name] for name in ("tcp", "variable")} | {"login": "open(os.path.expanduser('~/login'))"}
    install(world.home)
    world.run("grant", "a", "--env", "SERVER_KEY")
    async with world.serve(skills=(), sandbox=any_sandbox, allow_net=["a"]) as session:
        await possible(session, {"save": "open(os.path.expanduser('~/login'), 'w').close()"})
        assert await possible(session, wanted) == wanted.keys()
    install(world.root)
    async with world.serve(skills=(), sandbox=any_sandbox, allow_net=["a"]) as session:
        assert await possible(session, wanted) == set()


async def test_a_granted_home_does_not_open_the_servers_own_files(world, any_sandbox, attempts):
    write(default_config(), "timeout = 100")
    write(world.home / ".cursor/mcp.json", "{}")
    guarded = {
        "read-config": f"assert open('{default_config()}').read()",
        "write-config": f"open('{default_config()}', 'w')",
        "host": f"assert open('{world.home}/.cursor/mcp.json').read()",
        "cache": f"open('{world.settings().cache_dir}/planted', 'w')",
        "shared-environment": "open(os.environ['SKILL_PYTHON_PACKAGES'] + '/planted', 'w')",
        "stubs": "open(os.get_exec_path()[0] + '/planted', 'w')",
        "pip": "open(os.environ['SKILL_PIP_FOLDER'] + '/planted', 'w')",
    }
    async with world.serve(sandbox=any_sandbox, allow_write=[world.home]) as session:
        assert await possible(session, guarded | {"write": attempts["write"]}) == {"write"}


async def test_code_runs_when_the_home_is_granted_for_reading(world, any_sandbox, attempts):
    async with world.serve(sandbox=any_sandbox, allow_read=[world.home]) as session:
        wanted = {name: attempts[name] for name in ("read", "write")}
        assert await possible(session, wanted | {"own-home": "open(os.path.expanduser('~/a'), 'w+').read()"}) == {
            "read",
            "own-home",
        }


async def test_the_system_files_that_python_opens_if_they_exist_are_readable(world, any_sandbox, attempts, monkeypatch):
    known = str(write(world.root / "etc/apache2/mime.types", "text/x-odd odd"))
    monkeypatch.setattr(mimetypes, "knownfiles", [*mimetypes.knownfiles, known])
    monkeypatch.setenv("PATH", f"{os.environ['PATH']}:{world.root}/bin")  # The server looks at the machine again.
    async with world.serve(sandbox=any_sandbox) as session:
        code = f"import mimetypes; mimetypes.init([{known!r}]); mimetypes.types_map['.odd']"
        assert await possible(session, {"types": code}) == {"types"}


async def test_a_bubblewrap_without_size_works(world, monkeypatch):
    """Ubuntu 22.04 has one."""
    old = f'#!/bin/sh\ncase "$*" in --help) exit ;; *--size*) exit 1 ;; esac\nexec {need("bwrap")} "$@"'
    write(world.root / "old/bwrap", old).chmod(0o755)
    monkeypatch.setenv("PATH", f"{world.root}/old:{os.environ['PATH']}")
    world.skill("a", {"a.py": "import multiprocessing; multiprocessing.Lock(); print('locked')"})
    async with world.serve(sandbox="bubblewrap") as session:
        assert "locked" in await session.ok("run_skill_script", skill="a", script="a.py")


async def test_git_works_in_a_granted_repository_whose_hooks_stay_closed(world, any_sandbox):
    project = world.root / "project"
    write(project / ".cursor/mcp.json", "{}")
    write(project / "skills/b/SKILL.md", skill_text("b"))
    commit(project)
    write(world.home / ".gitconfig", "[user]\nname = test\nemail = test@example.invalid")
    script = "touch new && git add new && git commit -qm new && git log --format=%s"
    world.skill("a", {"attempt.py": ATTEMPT, "commit.sh": script})
    guarded = {
        "hook": f"open('{project}/.git/hooks/pre-push', 'w')",
        "git-config": f"open('{project}/.git/config', 'a')",
        "host": f"open('{project}/.cursor/mcp.json', 'a')",
        "source": f"open('{project}/skills/b/SKILL.md', 'a')",
        "move-aside": f"os.rename('{project}/.cursor', '{project}/moved')",
    }
    async with world.serve(
        skills=[str(world.skills), str(project / "skills")], sandbox=any_sandbox, allow_write=[project]
    ) as session:
        assert "new\nchange" in await session.ok("run_skill_script", skill="a", script="commit.sh", cwd=str(project))
        # Landlock cannot carve these out, and `doctor` says so.
        assert await possible(session, guarded) == (set(guarded) if any_sandbox == "landlock" else set())
        # On Linux no sandbox can protect a name that is free, and neither can the stand-in for macOS's.
        plant = f"touch {project}/.mcp.json"
        text = await session.ok("run_skill_code", skill="a", language="bash", code=plant)
        assert f"appeared or changed during the run: {project}/.mcp.json." in text
    assert ("git's hooks" in world.run("doctor", world.skills, "--sandbox", any_sandbox).stdout) == (
        any_sandbox == "landlock"
    )


async def test_nothing_outlives_its_timeout(world, sandbox):
    world.skill("a", {"linger.py": LINGERER.replace("import os, signal", "import os, signal; print('begun')")})
    beacon = Beacon(world.workspace / "beacon")
    async with world.serve(sandbox=sandbox, timeout=2) as session:
        text = await session.fails("run_skill_script", skill="a", script="linger.py")
        await beacon.lit()
        await beacon.dark()
    assert "begun" in text
    assert "limit of 2 s" in text


async def test_the_limits_of_a_run_hold(world, sandbox):
    files = {"flood.sh": "yes", "memory.py": "bytearray(5 * 2**30)", "file.py": "open('big', 'w').truncate(2**30 + 1)"}
    world.skill("a", files | {"processes.sh": "ulimit -u"})
    async with world.serve(sandbox=sandbox) as session:
        for script, message in zip(files, ("32 MiB of output", "MemoryError", "File too large"), strict=True):
            assert message in await session.fails("run_skill_script", skill="a", script=script)
        assert (
            1024 <= int((await session.ok("run_skill_script", skill="a", script="processes.sh")).split()[-1]) < 10_000
        )


THREADS = """
    import sys, threading
    for _ in range(int(sys.argv[1])):
        threading.stack_size(2**16)
        threading.Thread(target=threading.Event().wait, daemon=True).start()
"""


async def test_under_landlock_a_run_with_too_many_threads_is_stopped(world):
    world.skill("a", {"many.py": THREADS + "    threading.Event().wait()"})
    async with world.serve(sandbox="landlock") as session:
        text = await session.fails("run_skill_script", skill="a", script="many.py", args=["1100"])
    assert "limit of 1024 processes and threads" in text


async def test_the_users_other_programs_do_not_use_up_a_runs_processes(world, sandbox):
    """The kernel's limit does not bind root, so the limit itself is looked at too."""
    code = """
        import resource, subprocess
        def start():
            return [subprocess.run("true").returncode, resource.getrlimit(resource.RLIMIT_NPROC)[0]]
    """
    world.functions("f", code)
    others = write(world.root / "others.py", THREADS + "    print(flush=True); sys.stdin.read()")
    async with world.serve(sandbox=sandbox) as session:
        await session.ok("call_skill_function", skill="f", function="start")
        with subprocess.Popen([BASE_PYTHON, others, "400"], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as program:
            program.stdout.readline()
            exit_code, limit = json.loads(await session.ok("call_skill_function", skill="f", function="start"))
            assert exit_code == 0
            assert sandbox == "bubblewrap" or limit > threads_of_user()


async def test_a_skill_with_secret_files_can_write_in_the_project_that_holds_it(world, any_sandbox):
    world.skill("a", {".env": "KEY=1", ".git/HEAD": "", "a.sh": "echo made > new; cat new; cat $SKILL_DIR/.env; true"})
    project = world.root / "project"
    (project / ".claude").mkdir(parents=True)
    source = world.skills.rename(project / ".claude/skills")
    async with world.serve(skills=[str(source)], sandbox=any_sandbox, allow_write=[project]) as session:
        text = await session.ok("run_skill_script", skill="a", script="a.sh", cwd=str(project))
    assert text.startswith("exit code: 0\nmade")
    assert ("KEY=1" in text) == (any_sandbox == "landlock")


async def test_ordinary_programs_work_and_keep_their_state(world, any_sandbox):
    need("node")
    pool = """
        import asyncio, multiprocessing
        if __name__ == "__main__":
            asyncio.run(asyncio.sleep(0))
            with multiprocessing.Pool(2) as pool:
                print(pool.map(abs, [-1, -2]))
    """
    state = "echo x >> ~/count; echo x >> $TMPDIR/count; cat <(cat ~/count $TMPDIR/count) | wc -l"
    node = "console.log(require('child_process').execSync('echo from node').toString())"
    world.skill("a", {"pool.py": pool, "state.sh": state, "child.js": node})
    async with world.serve(sandbox=any_sandbox) as session:
        for script, output in (("pool.py", "[1, 2]"), ("state.sh", "2"), ("state.sh", "4"), ("child.js", "from node")):
            assert await session.ok("run_skill_script", skill="a", script=script) == f"exit code: 0\n{output}"


async def test_a_web_api_works_after_the_one_grant_that_the_failure_names(world, any_sandbox):
    need("curl")
    with http_server(lambda request: (200, f"you sent {request.headers['X-Key']}".encode())) as url:
        world.skill("a", {"ask.sh": f'curl -sS --noproxy "*" -H "X-Key: $SHOP_API_KEY" {url}'})
        async with world.serve(sandbox=any_sandbox) as session:
            failure = await session.fails("run_skill_script", skill="a", script="ask.sh")
            program, *arguments = shlex.split(re.search(r"instead run: (.*)", failure)[1])
            world.run(*arguments, command=program, stdin="s3cr3t-key\n")
            assert (
                await session.ok("run_skill_script", skill="a", script="ask.sh") == "exit code: 0\nyou sent **********"
            )
            by_model = {"skill": "a", "language": "bash", "code": "bash $SKILL_DIR/ask.sh"}
            assert "--code" in await session.fails("run_skill_code", **by_model)
            world.run("grant", "a", "--code", "--skills", world.skills)
            assert "you sent ****" in await session.ok("run_skill_code", **by_model)
    assert "s3cr3t" not in default_config().read_text()
    assert default_config().with_name("config.secrets.json").stat().st_mode & 0o077 == 0


def test_a_sandbox_that_confines_nothing_fails_its_probe():
    assert selection.probe(Unconfined()) == "code in it could read a file outside it"


@pytest.mark.parametrize(
    ("code", "cause"),
    [
        ("import nothing", "Python failed in it: No module named 'nothing'"),
        ("import os; os.abort()", "Python was killed in it: Aborted"),
        (
            "import os, sys; os.execve(sys.executable, ['python'], {'PYTHONHOME': '/none'})",
            "Python could not start in it: ",
        ),
    ],
)
def test_a_probe_that_fails_gives_its_cause_in_a_sentence(code, cause):
    class Broken(Unconfined):
        def enforce(self, policy):
            return Enforcement([], {"wrapper": [os.fsencode(word) for word in (BASE_PYTHON, "-c", code)]})

    found = selection.probe(Broken())
    assert found.startswith(cause)
    assert len(found) < 120


async def test_without_a_sandbox_nothing_runs_and_the_refusal_explains(world, monkeypatch):
    monkeypatch.setattr(selection, "BACKENDS", dict.fromkeys(selection.BACKENDS, Unconfined()))
    world.skill("a", {"a.sh": "touch ran"})
    async with world.serve(no_ask=True) as session:
        assert "run_skill_code" not in await session.tools()
        assert "grant a --unsandboxed" in await session.fails("run_skill_script", skill="a", script="a.sh")
    assert not (world.workspace / "ran").exists()


def doctor(world, *arguments, status=0):
    checks = json.loads(world.run("doctor", world.skills, "--json", *arguments, status=status).stdout)["checks"]
    return [
        (each["subject"], each["level"]) for each in checks if each["subject"] in ("load", "run", "write", "escape")
    ]


def test_doctor_does_the_main_job_and_leaves_the_users_folders_alone(world, any_sandbox):
    steps = [(subject, "ok") for subject in ("load", "run", "run", "write", "escape")]
    assert doctor(world, "--sandbox", any_sandbox, "--allow-net", "*") == steps
    assert not world.workspace.exists()
    assert not world.settings().state_dir.exists()


def test_doctor_sees_an_escape_and_a_run_that_cannot_start(world):
    assert doctor(world, "--sandbox", "none")[-1] == ("escape", "note")
    unusable = write(world.root / "file", "") / "cache"
    assert doctor(world, "--cache-dir", unusable, status=1) == [("load", "ok"), ("run", "error")]


async def test_a_containers_limits_can_be_read_wherever_they_can_be_seen(world, sandbox):
    files = ["/sys/fs/cgroup/cpu.max", "/sys/fs/cgroup/cpu/cpu.cfs_quota_us"]
    if not any(map(os.path.exists, files)):
        pytest.skip("This machine has no such limits.")
    world.skill("a", {"attempt.py": ATTEMPT})
    attempts = {file: f"os.path.exists({file!r}) and open({file!r}).read()" for file in files}
    async with world.serve(sandbox=sandbox) as session:
        assert await possible(session, attempts) == set(files)
