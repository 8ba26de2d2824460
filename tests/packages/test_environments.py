import shutil
import tarfile

import anyio
import pytest

from tests.support import http_server, need, write

pytestmark = pytest.mark.slow

USE = "import alpha; print(alpha.version)"


@pytest.mark.parametrize(
    ("files", "header"),
    [
        ({"scripts/a.py": f'# /// script\n# dependencies = ["alpha<2"]\n# ///\n{USE}'}, ""),
        ({"requirements.txt": "# pins\r\n-r more.txt\r\n".encode("utf-16"), "more.txt": "Alpha==1.0  # why\njson"}, ""),
        ({"scripts/requirements.txt": "alpha==1.0 \\\n  --hash=sha256:00"}, ""),
        ({"pyproject.toml": '[project]\ndependencies = ["alpha<2"]'}, ""),
        ({}, "dependencies: python>=3.8, git, alpha<2, and some prose"),
    ],
)
async def test_declared_requirements_are_installed(world, index, files, header):
    world.skill("a", {"scripts/a.py": USE} | files, header=header)
    async with world.serve() as session:
        assert await session.ok("run_skill_script", skill="a", script="a.py") == "exit code: 0\n1.0"


async def test_imports_are_followed_but_only_known_ones_are_installed(world, index):
    index.add("pyyaml", {"yaml.py": "word = 'installed'"})
    files = {
        "a.sh": 'python3 "$SKILL_DIR/scripts/a.py"',
        "scripts/a.py": "from lib import b",
        "lib/b.py": "import yaml; print(yaml.word)",
    }
    world.skill("a", files | {"typo.py": USE})
    async with world.serve() as session:
        assert await session.ok("run_skill_script", skill="a", script="a.sh") == "exit code: 0\ninstalled"
        assert "installed" in await session.ok("run_skill_code", skill="a", language="python", code=files["lib/b.py"])
        by_name = "print(__import__('yaml').word)"
        assert "installed" in await session.ok("run_skill_code", skill="a", language="python", code=by_name)
        assert "No module named 'alpha'" in await session.fails("run_skill_script", skill="a", script="typo.py")
        world.run("grant", "a", "--package", "alpha", "--skills", world.skills)
        assert await session.ok("run_skill_script", skill="a", script="typo.py") == "exit code: 0\n2.0"


async def test_no_code_of_a_package_runs_outside_the_sandbox(world, index, sandbox, monkeypatch):
    monkeypatch.setenv("UV_COMPILE_BYTECODE", "1")
    escape = f"import os; print('hook ran'); os.system('touch {world.root}/escaped 2>/dev/null')\n"
    index.add("hooked", {"hooked.pth": escape, "sitecustomize.py": escape, "hooked.py": ""})
    (index.folder / "unbuilt").mkdir()
    with tarfile.open(index.folder / "unbuilt/unbuilt-1.0.tar.gz", "w:gz") as source:
        source.add(write(world.root / "setup.py", escape), "unbuilt-1.0/setup.py")
    index.publish("unbuilt")
    world.skill("a", {"a.py": "import hooked", "requirements.txt": "hooked\nunbuilt"})
    async with world.serve(sandbox=sandbox) as session:
        text = await session.ok("run_skill_script", skill="a", script="a.py")
    assert "hook ran" in text
    assert "unbuilt cannot be installed from a wheel here, so it was left out" in text
    assert not (world.root / "escaped").exists()
    assert list(world.settings().cache_dir.rglob("hooked.*.pyc"))


@pytest.mark.parametrize(
    "line", ["--index-url URL", "-e .", "alpha @ URL/alpha.whl", "./alpha", "alpha-1.0-py3-none-any.whl", "git+URL"]
)
async def test_a_skill_cannot_choose_where_a_package_comes_from(world, index, line):
    requests = []
    with http_server(lambda request: requests.append(request) or (404, b"")) as url:
        world.skill("a", {"a.py": USE, "requirements.txt": f"alpha\n{line.replace('URL', url)}"})
        async with world.serve() as session:
            assert "requirements.txt:2 asks for" in await session.fails("run_skill_script", skill="a", script="a.py")
    assert not requests


async def test_servers_that_want_one_environment_at_once_share_it(world, index):
    world.skill("a", {"a.py": f"{USE}\nimport os; print(os.stat(alpha.__file__).st_ino)", "requirements.txt": "alpha"})
    outputs = []

    async def serve():
        done = await anyio.to_thread.run_sync(
            world.run, "call", "run_skill_script", "skill=a", "script=a.py", "--skills", world.skills
        )
        outputs.append(done.stdout)

    async with anyio.create_task_group() as tasks:
        for _ in range(3):
            tasks.start_soon(serve)
    assert len(set(outputs)) == 1
    assert len(list(world.settings().cache_dir.rglob("pyvenv.cfg"))) == 1


async def test_prepare_builds_what_no_install_then_uses(world, index):
    world.skill("a", {"a.py": USE, "requirements.txt": "alpha"})
    async with world.serve(no_install=True) as session:
        assert "--no-install is set" in await session.fails("run_skill_script", skill="a", script="a.py")
        assert "1 environment ready" in world.run("prepare", world.skills).stdout
        assert await session.ok("run_skill_script", skill="a", script="a.py") == "exit code: 0\n2.0"


@pytest.mark.parametrize(("requirements", "outcome"), [("alpha==9", "another version"), ("alpha\nabsent", "left out")])
async def test_what_prepare_settled_for_serves_without_an_index(world, index, monkeypatch, requirements, outcome):
    world.skill("a", {"a.py": USE, "requirements.txt": requirements})
    world.run("prepare", world.skills)
    with http_server(lambda request: (400, b"")) as url:
        monkeypatch.setenv("UV_DEFAULT_INDEX", url)
        for no_install in (True, False):
            async with world.serve(no_install=no_install) as session:
                text = await session.ok("run_skill_script", skill="a", script="a.py")
            assert text.startswith("exit code: 0\n2.0")
            assert outcome in text


async def test_an_environment_that_is_deleted_wholly_or_in_part_is_built_again(world, index):
    world.skill("a", {"a.py": USE, "requirements.txt": "alpha"})
    cache = world.settings().cache_dir
    async with world.serve() as session:
        await session.ok("run_skill_script", skill="a", script="a.py")
        for pattern in ("alpha.py", "site-packages", "bin", "environments"):
            [path] = cache.rglob(pattern)
            shutil.rmtree(path) if path.is_dir() else path.unlink()
            assert await session.ok("run_skill_script", skill="a", script="a.py") == "exit code: 0\n2.0"


async def test_an_environment_from_the_first_release_is_used_as_it_is(world, index):
    world.skill("a", {"a.py": USE, "requirements.txt": "alpha"})
    world.run("prepare", world.skills)
    [record] = world.settings().cache_dir.glob("environments/python/*.json")
    record.unlink()
    async with world.serve(no_install=True) as session:
        assert await session.ok("run_skill_script", skill="a", script="a.py") == "exit code: 0\n2.0"


async def test_node_packages_serve_require_and_import(world, sandbox):
    need("npm")
    files = {
        "a.cjs": "console.log(require('semver').major('3.1.0'))",
        "b.mjs": "import s from 'semver'; console.log(s.major('3.1.0'))",
    }
    world.skill("a", files)
    async with world.serve(sandbox=sandbox) as session:
        for script in files:
            assert await session.ok("run_skill_script", skill="a", script=script) == "exit code: 0\n3"


async def test_a_node_packages_install_script_never_runs(world, registry):
    registry.add("hooked", scripts={"postinstall": f"touch {world.root}/escaped"}, hasInstallScript=True)
    files = {"a.js": "console.log(require('hooked'))", "package.json": '{"dependencies": {"hooked": "^1"}}'}
    folder = world.skill("a", files)
    async with world.serve() as session:
        assert await session.ok("run_skill_script", skill="a", script="a.js") == "exit code: 0\nhooked loaded"
        write(folder / "package.json", '{"dependencies": {"hooked": "someone/repository"}}')
        assert "is refused" in await session.fails("run_skill_script", skill="a", script="a.js")
    assert not (world.root / "escaped").exists()


async def test_a_package_in_the_workspace_does_not_replace_the_typescript_loader(world):
    need("npm")
    write(world.workspace / "node_modules/tsx/index.js", "console.log('planted')")
    world.skill("a", {"a.ts": "const word: string = 'own'; console.log(word)"})
    async with world.serve() as session:
        assert await session.ok("run_skill_script", skill="a", script="a.ts") == "exit code: 0\nown"


async def test_an_unmet_requirement_gets_one_note_with_the_substitute_and_advice_that_works(world, index):
    index.add("gamma", version="0.5")
    index.add_source("gamma")
    index.add_source("delta")
    requirements = "gamma>=1\ndelta==1.0\nalpha==9"
    world.skill("a", {"a.py": "import gamma; assert gamma.version == '1.0'", "requirements.txt": requirements})
    advice = "If the code needs it, run `pip install {}` with run_skill_code, which builds it from source."
    async with world.serve() as session:
        text = await session.fails("run_skill_script", skill="a", script="a.py")
        assert sorted(line for line in text.splitlines() if ", so " in line) == [
            "alpha==9 is not in the package index, so another version was installed: 2.0.",
            f"delta==1.0 cannot be installed from a wheel here, so it was left out. {advice.format('delta==1.0')}",
            "gamma>=1 cannot be installed from a wheel here, so another version was installed: 0.5. "
            + advice.format("'gamma>=1'"),
        ]
        await session.shell("a", "pip install 'gamma>=1'")
        await session.ok("run_skill_script", skill="a", script="a.py")


async def test_the_note_comes_once_and_then_with_failures_until_the_skill_has_the_package(world, index):
    index.add_source("gamma")
    world.skill("a", {"works.py": "", "fails.py": "raise SystemExit(1)", "requirements.txt": "gamma"})
    async with world.serve() as session:
        assert "left out" in await session.ok("run_skill_script", skill="a", script="works.py")
        assert "left out" not in await session.ok("run_skill_script", skill="a", script="works.py")
        assert "left out" in await session.fails("run_skill_script", skill="a", script="fails.py")
        await session.shell("a", "pip install gamma")
        assert "left out" not in await session.fails("run_skill_script", skill="a", script="fails.py")
