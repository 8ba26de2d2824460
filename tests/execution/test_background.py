import re
import socket
import sys
import urllib.request
from functools import partial

import anyio
import pytest

from skill_mcp_server.core import limits
from tests.support import LINGERER, PATIENCE, Beacon, write

SERVE = "python3 -m http.server --bind 127.0.0.1 {port}"
GET = "curl --silent --show-error --fail http://localhost:{port}/page.txt"


@pytest.fixture
def port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def handle_in(text):
    return re.match(r"job: (\S+)", text)[1]


async def test_a_server_is_reached_by_its_skill_and_its_user_alone(world, sandbox, port):
    write(world.workspace / "page.txt", "served")
    world.skill("a")
    world.skill("b")
    world.skill("c")
    world.run("grant", "c", "--host", "localhost", "--code", "--skills", world.skills)
    async with world.serve(sandbox=sandbox) as session:
        started = await session.shell("a", SERVE.format(port=port), background=True, port=port)
        assert "Serving HTTP" in started
        assert await session.shell("a", GET.format(port=port)) == "served"
        direct = f"import socket; socket.create_connection(('127.0.0.1', {port})); print('connected')"
        assert "connected" in await session.ok("run_skill_code", skill="a", language="python", code=direct)

        address = re.search(r"the user can open (http://localhost:\d+)", started)[1]
        with await anyio.to_thread.run_sync(urllib.request.urlopen, f"{address}/page.txt") as response:
            assert response.read() == b"served"
        for other in ("b", "c"):
            assert "served" not in await session.failing_shell(other, GET.format(port=port))
            await session.fails("run_skill_code", skill=other, language="python", code=direct)
        again = await session.failing_shell("a", SERVE.format(port=port), background=True, port=port)
        assert f"has port {port} already" in again

        ended = await session.ok("wait_for_job", job=handle_in(started), cancel=True)
        assert "cancelled" in ended
        assert "start it with `background` and `port`" in await session.failing_shell("a", GET.format(port=port))


async def test_a_job_gives_each_part_of_its_output_once_with_keys_masked(world, monkeypatch):
    monkeypatch.setenv("API_KEY", "a-secret-value")
    world.skill("a", {"a.sh": 'mkfifo gate; echo "first $API_KEY"; cat gate; cat gate; echo last'})
    world.run("grant", "a", "--env", "API_KEY", "--skills", world.skills)
    gate = anyio.Path(world.workspace / "gate")
    async with world.serve() as session:
        started = await session.ok("run_skill_script", skill="a", script="a.sh", background=True)
        assert "first" in started
        assert "a-secret-value" not in started
        await gate.write_text("second\n")
        with anyio.fail_after(PATIENCE):
            while "second" not in (text := await session.ok("wait_for_job", job=handle_in(started), seconds=0)):
                assert "first" not in text
        assert "Still running" in text
        await gate.write_text("")
        assert "exit code: 0" in (text := await session.ok("wait_for_job", job=handle_in(started)))
        assert "last" in text


async def test_background_jobs_hold_no_slot_but_have_a_limit_of_their_own(world, monkeypatch):
    monkeypatch.setattr(limits, "BACKGROUND_RUNS", 2)
    monkeypatch.setattr(limits, "RUNS_AT_ONCE", 2)
    world.skill("a")
    async with world.serve() as session:
        jobs = [await session.shell("a", "echo up; tail -f /dev/null", background=True) for _ in range(2)]
        assert await session.shell("a", "echo free") == "free"
        assert "limit of 2 background jobs" in await session.failing_shell("a", "echo up", background=True)
        await session.ok("wait_for_job", job=handle_in(jobs[0]), cancel=True)
        assert "up" in await session.shell("a", "echo up", background=True)


async def test_a_job_lasts_while_any_of_its_processes_does_and_ends_with_the_server(world, any_sandbox):
    beacon = Beacon(world.workspace / "beacon")
    world.skill("a", {"linger.py": LINGERER, "start.sh": 'python3 "$SKILL_DIR/linger.py" & echo started'})
    async with world.serve(sandbox=any_sandbox) as session:
        started = await session.ok("run_skill_script", skill="a", script="start.sh", background=True)
        await beacon.lit()
        assert "Still running" in await session.ok("wait_for_job", job=handle_in(started), seconds=0)
    await beacon.dark()


async def test_a_job_is_stopped_at_the_end_of_its_life(world, monkeypatch):
    monkeypatch.setattr(limits, "BACKGROUND_SECONDS", 0.9)
    world.skill("a")
    async with world.serve() as session:
        arguments = {"skill": "a", "language": "bash", "code": "tail -f /dev/null", "background": True}
        assert "stopped at the limit of 0.00025 hours" in await session.fails("run_skill_code", **arguments)


async def test_a_foreground_run_says_that_it_ended_what_it_left(world, any_sandbox):
    world.skill("a")
    async with world.serve(sandbox=any_sandbox) as session:
        assert "call again with background=true" in await session.shell("a", "tail -f /dev/null & echo started")
        assert await session.shell("a", "true & wait; echo done") == "done"


async def test_a_server_can_be_started_and_used_in_one_run(world, sandbox, port):
    write(world.workspace / "page.txt", "served")
    world.skill("a")
    code = f"{SERVE} > >(read -r; echo > ready) 2>/dev/null & cat ready >/dev/null; {GET}; kill %1".format(port=port)
    async with world.serve(sandbox=sandbox) as session:
        assert (await session.shell("a", f"mkfifo ready; {code}")).startswith("served")


async def test_what_cannot_stay_up_is_refused_in_words(world):
    world.skill("a", {"a.sh": "echo up"})
    async with world.serve() as session:
        assert "port must be from 1024" in await session.failing_shell("a", "true", background=True, port=80)
    arguments = ["call", "run_skill_script", "skill=a", "script=a.sh", "background:=true", "--skills", world.skills]
    done = world.run(*arguments, status=1)
    assert "needs a host that stays connected" in done.stdout + done.stderr


async def test_a_port_that_code_has_found_free_can_be_listened_on(world, sandbox):
    world.skill("a")
    code = "import socket\nwith socket.socket() as probe:\n    probe.bind(('127.0.0.1', 0))\n"
    code += "    address = probe.getsockname()\nsocket.create_server(address)\nprint('listens')"
    async with world.serve(sandbox=sandbox) as session:
        assert "listens" in await session.ok("run_skill_code", skill="a", language="python", code=code)


@pytest.mark.skipif(sys.platform != "linux", reason="Landlock is part of Linux")
async def test_under_landlock_code_cannot_listen_beside_another_server(world, port):
    world.skill("a")
    code = f"import socket; socket.create_server(('127.0.0.2', {port}))"
    with socket.create_server(("127.0.0.1", port)):
        async with world.serve(sandbox="landlock") as session:
            assert "already in use" in await session.fails("run_skill_code", skill="a", language="python", code=code)


async def test_under_seatbelt_a_port_that_one_skill_may_reach_goes_to_no_other(world, sandbox_exec, port):
    world.skill("a")
    world.skill("b")
    beacon = Beacon(world.workspace / "beacon")
    async with world.serve(sandbox="seatbelt") as session, anyio.create_task_group() as group:
        group.start_soon(partial(session.shell, "a", "echo lit > beacon; tail -f /dev/null", port=port))
        await beacon.lit()
        assert "is reserved" in await session.failing_shell("b", SERVE.format(port=port), background=True, port=port)
        group.cancel_scope.cancel()
    await beacon.dark()
