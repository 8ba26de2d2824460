import os

import anyio
import pytest

from skill_mcp_server.core import limits
from skill_mcp_server.state.jobs import Jobs
from tests.support import LINGERER, Beacon


@pytest.fixture(autouse=True)
def short_patience(monkeypatch):
    monkeypatch.setattr(limits, "JOB_AFTER_SECONDS", 0.3)


async def start(session, script):
    text = await session.ok("run_skill_script", skill="a", script=script)
    assert text.startswith("job: ")
    return text.split()[1]


async def outcome(session, job, **more):
    while (result := await session.call("wait_for_job", job=job, **more)).content[0].text.startswith("job: "):
        pass
    return result.is_error, result.content[0].text


async def test_slow_work_becomes_a_job_that_any_server_can_answer_for(world):
    world.skill("a", {"slow.sh": "read line < gate; echo $line > made; echo finished"})
    world.workspace.mkdir()
    os.mkfifo(world.workspace / "gate")
    async with world.serve() as first, world.serve() as second:
        job = await start(first, "slow.sh")
        assert (await second.ok("wait_for_job", job=job)).startswith(f"job: {job}\nStill running")
        await anyio.to_thread.run_sync((world.workspace / "gate").write_text, "go\n")
        expected = f"exit code: 0\nfinished\n\nfiles made or changed (1):\n- {world.workspace}/made (3 B)"
        expected += f"\n\nThe user can see and download these files at {first.console.link_to('files')}"
        assert await outcome(second, job) == await outcome(first, job) == (False, expected)
        assert "No job" in await first.fails("wait_for_job", job="../jobs")


async def test_cancelling_a_job_ends_its_whole_tree(world, sandbox):
    world.skill("a", {"linger.py": LINGERER})
    beacon = Beacon(world.workspace / "beacon")
    async with world.serve(sandbox=sandbox) as session:
        job = await start(session, "linger.py")
        await beacon.lit()
        failed, text = await outcome(session, job, cancel=True)
        await beacon.dark()
    assert failed
    assert "cancelled" in text


async def test_a_job_whose_server_stopped_or_died_has_failed(world):
    world.skill("a", {"linger.py": "import signal; signal.pause()"})
    async with world.serve() as session:
        stopped = await start(session, "linger.py")
    dead = Jobs(world.settings().state_dir / "jobs").create("local", "Running")
    os.utime(dead.folder / "heartbeat", (1, 1))
    async with world.serve() as session:
        assert "the server was stopped" in await session.fails("wait_for_job", job=stopped)
        assert "its server has stopped" in await session.fails("wait_for_job", job=dead.handle)


async def test_a_job_is_looked_after_while_other_calls_hold_all_the_threads(world):
    world.skill("a", {"linger.py": LINGERER})
    beacon = Beacon(world.workspace / "beacon")
    async with world.serve() as session:
        job = Jobs(world.settings().state_dir / "jobs").find(await start(session, "linger.py"), "local")
        await beacon.lit()
        threads = anyio.to_thread.current_default_thread_limiter()
        borrowers = range(int(threads.total_tokens))
        for borrower in borrowers:
            await threads.acquire_on_behalf_of(borrower)
        try:
            job.request_cancel()  # The loop that sends the heartbeats also notices this.
            await beacon.dark()
        finally:
            for borrower in borrowers:
                threads.release_on_behalf_of(borrower)
