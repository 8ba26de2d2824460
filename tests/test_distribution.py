import ast
import shutil
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from uv import find_uv_bin

from tests.support import REPOSITORY, commit, write

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_installed_elsewhere_it_serves_the_examples_and_runs_their_script(world, origin):
    project, uv = world.root / "project", find_uv_bin()
    for name in ("skill_mcp_server", "skills"):
        shutil.copytree(REPOSITORY / name, project / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(REPOSITORY / name, project)
    if origin == "wheel":
        world.run("build", "--python", sys.executable, project, command=uv)
        [package] = project.glob("dist/*.whl")
    else:
        commit(project)
        package = f"git+{project.as_uri()}"
    world.run("venv", "--python", sys.executable, "installed", command=uv)
    world.run(
        "pip", "install", "--python", "installed", "--constraint", REPOSITORY / "requirements.lock", package, command=uv
    )
    shutil.rmtree(project)
    command = world.root / "installed/bin/skill-mcp-server"
    assert "write-poem" in world.run("list", command=command).stdout
    run = ("call", "run_skill_script", "skill=compensate-delay", "script=scripts/compensate.py", 'args:=["A1002"]')
    assert '"amount": "12.95"' in world.run(*run, command=command).stdout


def test_the_manifests_fit_the_schemas_of_kubernetes(world):
    validate = Path(sys.executable).with_name("kubernetes-validate")
    manifests = REPOSITORY / "deploy/kubernetes/skills.yaml"
    assert world.run("--strict", manifests, command=validate).stdout.count("passed for resource") == 6
    world.run(
        "--strict",
        write(world.root / "bad.yaml", manifests.read_text().replace("replicas", "replica")),
        command=validate,
        status=1,
    )


@pytest.mark.parametrize("python", ["3.11", "3.14"])
@pytest.mark.parametrize("platform", ["x86_64-apple-darwin", "aarch64-apple-darwin", "x86_64-pc-windows-msvc"])
def test_it_installs_without_a_compiler(world, platform, python):
    """The newest versions count too: left to itself, an installer takes those even if it has to compile them."""
    target = ("--python-platform", platform, "--python-version", python)
    uv = find_uv_bin()
    world.run("pip", "compile", REPOSITORY / "pyproject.toml", *target, "--output-file", "newest.txt", command=uv)
    for requirements in ("newest.txt", REPOSITORY / "requirements.lock"):
        install = ("pip", "install", "--dry-run", "--only-binary", ":all:", "--target", "nowhere", "-r", requirements)
        assert "+ cryptography==" in world.run(*install, "--python", sys.executable, *target, command=uv).stderr


def modules_imported_by_the_package():
    modules = set()
    for path in (REPOSITORY / "skill_mcp_server").rglob("*.py"):
        if path.name == "render_page.py":  # It runs in an environment of its own.
            continue
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                modules.update(alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and node.level == 0:
                modules.update(f"{node.module}.{alias.name}" for alias in node.names)
    return modules


def test_every_import_is_declared_and_public():
    project = tomllib.loads((REPOSITORY / "pyproject.toml").read_text())["project"]
    lines = project["dependencies"] + [line for extra in project["optional-dependencies"].values() for line in extra]
    declared = {canonicalize_name(Requirement(line).name) for line in lines}
    distributions = packages_distributions()
    for module in modules_imported_by_the_package():
        package = module.partition(".")[0]
        if package != "skill_mcp_server" and package not in sys.stdlib_module_names:
            assert declared & {canonicalize_name(name) for name in distributions[package]}, module
            assert "._" not in module
