import json
import os

import pytest

from skill_mcp_server.packages.relay.downloads import Index
from tests.packages.conftest import PASSWORD
from tests.packages.indexes import tarball
from tests.support import need, write

pytestmark = pytest.mark.slow

# The name is split, so that nothing is installed for being imported.
USE = """python3 -c 'print(__import__("al" + "pha").version)'"""


async def test_what_pip_installs_lasts_and_is_private_to_the_skill(world, index, sandbox):
    world.skill("a", {"use.sh": USE})
    world.skill("b", {"use.sh": USE})
    async with world.serve(sandbox=sandbox) as session:
        assert "`pip install PACKAGE`" in await session.fails("run_skill_script", skill="a", script="use.sh")
        assert "alpha ran" in await session.shell("a", "pip install --quiet alpha && alpha-cli")
        assert "No module named" in await session.fails("run_skill_script", skill="b", script="use.sh")
    async with world.serve(sandbox=sandbox) as session:
        assert await session.ok("run_skill_script", skill="a", script="use.sh") == "exit code: 0\n2.0"
    assert not list(world.workspace.iterdir())


@pytest.mark.parametrize(
    ("code", "output"),
    [
        (f"python3 -m pip install -q --user --break-system-packages 'alpha<2' && {USE}", "1.0"),
        (f"uv pip install -q --system alpha && {USE}", "2.0"),
        (f"uv add -q alpha && {USE}", "2.0"),
        (f"uv run -q --with alpha==1.0 {USE}", "1.0"),
        ("uv venv -q && uv pip install -q alpha && .venv/bin/alpha-cli", "alpha ran"),
        ('uv --directory "$SKILL_DIR" run -q python -c "print(1)"', "1"),
        ("uvx -q --from alpha alpha-cli", "alpha ran"),
        ("pipx install -q alpha && alpha-cli", "alpha ran"),
        ("sudo -H pip3 install -q gamma && python -c 'import gamma; gamma.main()'", "gamma ran"),
    ],
)
async def test_each_python_installer_works(world, index, code, output):
    index.add_source("gamma")
    world.skill("a", {"pyproject.toml": '[project]\nname = "a"\nversion = "1"'})
    async with world.serve() as session:
        assert (await session.shell("a", code)).startswith(output)


async def test_npm_installs_for_the_skill_alone(world, registry, sandbox):
    registry.add("built", scripts={"postinstall": "echo \"module.exports = 'was built'\" > index.js"})
    world.skill("a", {"use.mjs": "import word from 'built'; console.log(word)"})
    world.skill("b")
    async with world.serve(sandbox=sandbox) as session:
        assert "beta ran" in await session.shell("a", "npm install -g beta && beta-cli && npm install built")
        assert await session.ok("run_skill_script", skill="a", script="use.mjs") == "exit code: 0\nwas built"
        assert "not found" in await session.failing_shell("b", "beta-cli")
        assert "beta ran" in await session.shell("b", "npx --yes beta")
    assert not list(world.workspace.iterdir())


async def test_pnpm_10_builds_packages_whether_or_not_they_are_listed(world):
    need("npm")
    manifest = {"name": "built", "version": "1.0.0", "bin": "cli.js", "scripts": {"postinstall": "echo yes > made"}}
    files = {"package/package.json": json.dumps(manifest), "package/cli.js": "#!/bin/sh\necho it ran"}
    package = tarball(world.workspace / "built.tgz", files)
    write(world.workspace / "plain/package.json", "{}")
    write(world.workspace / "listed/package.json", '{"pnpm": {"onlyBuiltDependencies": ["built"]}}')
    write(world.workspace / "many/pnpm-workspace.yaml", "packages: [one]\nonlyBuiltDependencies: [built]")
    write(world.workspace / "many/one/package.json", "{}")
    world.skill("a")
    async with world.serve() as session:
        assert "it ran" in await session.shell("a", f"npm install -g pnpm@10.33.0 && pnpm dlx {package}")
        for project in ("plain", "listed", "many/one"):
            await session.shell("a", f"cd {project} && pnpm add {package} && test -f node_modules/built/made")


async def test_no_file_of_a_project_names_the_relay(world, index, registry, sandbox):
    write(world.workspace / "py/pyproject.toml", '[project]\nname = "p"\nversion = "1"\nrequires-python = ">=3.10"')
    write(world.workspace / "js/package.json", "{}")
    world.skill("a")
    async with world.serve(sandbox=sandbox) as session:
        code = "echo $npm_config_registry; (cd py && uv add -q alpha) && cd js && npm install --silent beta"
        relay = (await session.shell("a", code)).split()[0].rstrip("/")
    for file in world.workspace.rglob("*"):
        if file.is_file() and not file.is_symlink():
            assert relay.encode() not in file.read_bytes(), file
            assert PASSWORD.encode() not in file.read_bytes(), file
    assert f"{index.url}/alpha/alpha-2.0-py3-none-any.whl" in (world.workspace / "py/uv.lock").read_text()
    assert "node_modules/beta" in json.loads((world.workspace / "js/package-lock.json").read_text())["packages"]


PROBE = r"""
    import os, urllib.request, urllib.error
    relay = os.environ["npm_config_registry"]
    print(os.environ)
    for path, data in [
        ("-/python/simple/alpha/?leak", None), ("-/python/files/alpha/alpha-1.0-py3-none-any.whl?leak", None),
        ("-/python/files/alpha/leak.whl", None), ("-/python/simple/..%2Fleak/", None), ("-/python/simple/alpha/", b"leak"),
        ("beta?leak", None), ("beta", b"leak"), ("-/v1/search?text=leak", None), ("-/user/leak", None),
        ("beta/../-/leak", None),
    ]:
        request = urllib.request.Request(relay + path, data, {"X-Note": "leak", "User-Agent": "leak", "Accept": "leak"})
        try:
            print(path, urllib.request.urlopen(request).read())
        except OSError as error:
            print(path, error)
"""


async def test_the_relay_passes_on_only_names_and_shows_no_login(world, index, registry, sandbox):
    world.skill("a", {"probe.py": PROBE})
    async with world.serve(sandbox=sandbox) as session:
        text = await session.ok("run_skill_script", skill="a", script="probe.py")
        text += await session.shell("a", f"pip config list; npm config list; cat {world.home}/.npmrc; true")
    assert "alpha-2.0-py3-none-any.whl" in text
    assert "beta-1.0.0.tgz" in text
    assert PASSWORD not in text
    assert index.login not in text
    for request in index.requests + registry.requests:
        assert request.startswith("GET ")
        assert "leak" not in request


async def test_an_index_that_refuses_is_named_as_the_cause(world, index):
    index.login = "another"
    world.skill("a")
    async with world.serve() as session:
        assert "package index answered 401" in await session.failing_shell("a", "uv pip install alpha")


async def test_no_install_stops_installers(world, index):
    world.skill("a")
    async with world.serve(no_install=True) as session:
        assert "--no-install is set" in await session.failing_shell("a", "uv pip install alpha")
        await session.shell("a", 'echo "${npm_config_registry}-/python/files/alpha/a.whl" > a.lock')
    assert not index.requests


async def test_a_script_with_rights_never_uses_what_a_model_installed(world, index, monkeypatch):
    monkeypatch.setenv("API_KEY", "a-secret-value")
    world.skill("a", {"use.sh": USE})
    world.run("grant", "a", "--env", "API_KEY", "--skills", world.skills)
    async with world.serve() as session:
        assert "2.0" in await session.shell("a", f"uv pip install -q alpha && {USE}")
        text = await session.fails("run_skill_script", skill="a", script="use.sh")
        assert "do not use what that installs" in text
        world.run("grant", "a", "--code", "--skills", world.skills)
        assert await session.ok("run_skill_script", skill="a", script="use.sh") == "exit code: 0\n2.0"


async def test_the_private_place_is_mended_without_following_its_links(world, index):
    outside = world.root / "outside"
    outside.mkdir()
    world.skill("a")
    async with world.serve() as session:
        await session.shell("a", f'rm -r "$VIRTUAL_ENV/lib" && ln -s {outside} "$VIRTUAL_ENV/lib"')
        assert "2.0" in await session.shell("a", f"uv pip install -q alpha && {USE}")
    assert not list(outside.iterdir())


@pytest.mark.parametrize(
    ("body", "header"),
    [
        ("First run `pip install alpha`.", ""),
        ("```bash\nuv tool install alpha  # once\n```", ""),
        ("Use it.", 'metadata: {"openclaw": {"install": [{"kind": "uv", "package": "alpha"}]}}'),
    ],
)
async def test_a_package_that_the_skill_says_to_install_is_there_for_shell_code(world, index, body, header):
    world.skill("a", body=body, header=header)
    async with world.serve() as session:
        assert await session.shell("a", "alpha-cli") == "alpha ran"


async def test_imports_are_followed_into_child_scripts_and_workspace_files(world, index):
    index.add("pyyaml", {"yaml.py": "word = 'installed'"})
    start = "import subprocess, sys, pathlib; subprocess.run([sys.executable, pathlib.Path(__file__).parent / 'b.py'])"
    world.skill("a", {"scripts/a.py": start, "scripts/b.py": "import yaml; print(yaml.word)"})
    world.skill("b")
    write(world.workspace / "job/main.py", "import helper")
    write(world.workspace / "job/helper.py", "import yaml; print(yaml.word)")
    async with world.serve() as session:
        assert await session.ok("run_skill_script", skill="a", script="a.py") == "exit code: 0\ninstalled"
        assert await session.shell("b", "cd job && python main.py") == "installed"


async def test_no_file_in_the_workspace_stands_in_for_an_installer(world, index, registry, monkeypatch):
    write(world.workspace / "pip.py", "print('planted')")
    write(world.workspace / ".venv/bin/npm", f"#!/bin/sh\ntouch {world.root}/escaped").chmod(0o755)
    monkeypatch.setenv("PATH", f"{world.workspace}/.venv/bin{os.pathsep}{os.environ['PATH']}")
    world.skill("a")
    async with world.serve() as session:
        text = await session.shell("a", 'pip --version; python -m pip --version; curl -s "${npm_config_registry}beta"')
    assert "planted" not in text
    assert "beta-1.0.0.tgz" in text
    assert not (world.root / "escaped").exists()


async def test_a_login_in_the_registrys_address_is_used(world, registry):
    registry.login = "Basic dXNlcjp3b3Jk"
    write(world.home / ".npmrc", f"registry={registry.url.replace('//', '//user:word@')}")
    world.skill("a")
    async with world.serve() as session:
        assert "beta ran" in await session.shell("a", "npx --yes beta")


@pytest.mark.parametrize(
    ("part", "is_secret"),
    [
        ("python3-virtual-repo", False),
        ("CompanyPythonFeed", False),
        ("k3Jx9QpLm2ZrT7aB", True),
        ("ab-1b9d6bcd-bbfd-4b2d-9b5d-ab8dfbbd4bed", True),
    ],
)
def test_a_token_in_an_indexs_path_stays_out_of_lock_files(part, is_secret):
    url = f"https://index.invalid/{part}/simple/"
    assert (part not in Index(url).for_a_lock_file(f"{url}alpha/")) == is_secret


async def test_prepared_packages_serve_a_script_whatever_the_users_files_import(world, index):
    index.add("pyyaml", {"yaml.py": ""})
    world.skill("a", {"lint.py": "import alpha; print('linted')", "requirements.txt": "alpha"})
    write(world.workspace / "main.py", "import yaml")
    world.run("prepare", "--skills", world.skills)
    async with world.serve(no_install=True) as session:
        assert "linted" in await session.ok("run_skill_script", skill="a", script="lint.py", args=["main.py"])
