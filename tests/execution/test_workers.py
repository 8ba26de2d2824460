import shutil

import pytest

from skill_mcp_server.execution import workers
from tests.support import Beacon, write

TOOLS = """
    import asyncio, datetime, os, signal
    import helper

    calls = []
    print("importing")

    def count():
        calls.append(1)
        return len(calls)

    async def add(a: int, b: int = 1, /):
        await asyncio.sleep(0)
        print("adding")
        os.system("echo from a child")
        return {"sum": a + b, "on": datetime.date(2026, 1, 2), "word": helper.word}

    def fail():
        raise ValueError("no good")

    def crash():
        os._exit(9)

    def hang():
        signal.pause()

    def hold():
        os.write(os.open("beacon", os.O_WRONLY), b"lit")
"""


@pytest.fixture
def folder(world):
    folder = world.functions("f", TOOLS)
    write(folder / "helper.py", "word = 'one'")
    return folder


def calling(session, expect):
    return lambda function, **arguments: getattr(session, expect)(
        "call_skill_function", skill="f", function=function, arguments=arguments
    )


async def test_a_worker_stays_warm_through_prints_and_exceptions(world, folder, sandbox):
    async with world.serve(sandbox=sandbox) as session:
        ok, fails = calling(session, "ok"), calling(session, "fails")
        assert '"required": ["a"]' in await session.ok("skill_f")
        assert await ok("count") == "1\nprinted:\nimporting"
        assert await ok("add", a="2") == '{"sum": 3, "on": "2026-01-02", "word": "one"}\nprinted:\nadding\nfrom a child'
        assert await fails("fail") == 'ValueError: no good\nat tools.py:19, in fail: raise ValueError("no good")'
        assert "a is required" in await fails("add")
        assert "Nearest: count" in await fails("cont")
        assert await ok("count") == "2"


async def test_a_worker_is_replaced_after_a_crash_a_timeout_or_an_edit(world, folder):
    async with world.serve(timeout=3) as session:
        ok, fails = calling(session, "ok"), calling(session, "fails")
        for function, message in (("crash", "exit code: 9"), ("hang", "limit of 3 s")):
            assert (await ok("count")).startswith("1")
            assert message in await fails(function)
        assert '"one"' in await ok("add", a=1)
        write(folder / "helper.py", "word = 'second'")
        assert '"second"' in await ok("add", a=1)
        write(folder / "tools.py", "def count(:")
        await session.until(lambda snapshot: snapshot.skills["f"].stale)
        assert (await ok("count")).startswith("1")


async def test_an_idle_worker_is_stopped(world, folder, monkeypatch):
    monkeypatch.setattr(workers, "IDLE_SECONDS", 0.1)
    beacon = Beacon(world.workspace / "beacon")
    async with world.serve() as session:
        await calling(session, "ok")("hold")
        await beacon.lit()
        await beacon.dark()


async def test_arguments_arrive_as_the_declared_types(world):
    code = """
        import dataclasses, datetime, enum, pathlib, typing
        class Colour(enum.Enum):
            RED = "red"
        @dataclasses.dataclass
        class Point:
            x: int
        def f(day: datetime.date, colour: Colour, points: list[Point], file: pathlib.Path | None, by: typing.Literal["Path"]):
            return [day.year, colour.name, points[0].x, file.stem, by == "Path"]
    """
    world.functions("f", code)
    async with world.serve() as session:
        assert '"enum": ["red"]' in await session.ok("skill_f")
        given = {"day": "2020-01-02", "colour": "red", "points": [{"x": 1}], "file": "a.txt", "by": "Path"}
        assert await calling(session, "ok")("f", **given) == '[2020, "RED", 1, "a", true]'


async def test_items_arrive_as_the_declared_types_in_every_kind_of_collection(world):
    code = """
        from collections.abc import Sequence
        from datetime import date
        from pathlib import Path
        def f(many: tuple[Path, ...], pair: tuple[Path, date], some: Sequence[Path], by_name: dict[str, Path], tags: set):
            return [many[1].stem, pair[0].stem, pair[1].year, some[0].stem, by_name["key"].stem, tags & {"x"}]
    """
    world.functions("f", code)
    given = {
        "many": ["a.txt", "b.txt"],
        "pair": ["c.txt", "2020-01-02"],
        "some": ["d.txt"],
        "by_name": {"key": "e.txt"},
        "tags": ["x", "y"],
    }
    async with world.serve() as session:
        assert await calling(session, "ok")("f", **given) == '["b", "c", 2020, "d", "e", ["x"]]'


async def test_a_worker_does_not_outlast_a_protected_file_that_was_replaced(world, folder):
    config = write(world.workspace / ".mcp.json", "{}")
    async with world.serve() as session:
        assert (await calling(session, "ok")("count")).startswith("1")
        write(world.workspace / "new", "{}").replace(config)
        assert (await calling(session, "ok")("count")).startswith("1")


async def test_a_worker_is_replaced_when_the_cache_was_deleted(world, sandbox):
    code = "import subprocess\ndef f(): return subprocess.check_output(['python', '-c', 'import sys; print(sys.prefix)'], text=True)"
    world.functions("f", code)
    async with world.serve(sandbox=sandbox) as session:
        before = await calling(session, "ok")("f")
        shutil.rmtree(world.settings().cache_dir / "environments")
        assert await calling(session, "ok")("f") == before
