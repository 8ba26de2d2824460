"""Python environments, made with uv from wheels only. None of a package's code runs while one is built."""

import os
import re
import sys
from contextlib import suppress
from functools import partial
from pathlib import Path

from packaging.requirements import Requirement
from packaging.specifiers import InvalidSpecifier, SpecifierSet

from skill_mcp_server.core.files import write_atomically
from skill_mcp_server.core.machine import BASE_PYTHON, installation_of, search_path
from skill_mcp_server.core.names import digest
from skill_mcp_server.core.paths import real
from skill_mcp_server.core.text import shorten
from skill_mcp_server.packages.environments import Environment, InstallError, Progress, build_once, run_tool

_VERSION = ".".join(map(str, sys.version_info[:3]))
_PROGRAMS = "Scripts" if sys.platform == "win32" else "bin"
_MOST_RETRIES = 8
_PACKAGE_TESTS = r"site-packages.*[/\\]tests?[/\\]"
# These would send the install elsewhere, or lift the ban on building from source.
_DROPPED_VARIABLES = re.compile(
    r"VIRTUAL_ENV|CONDA_PREFIX|PYTHON.*|UV_(PYTHON|SYSTEM_PYTHON|COMPILE_BYTECODE|VENV_SEED|NO_BINARY.*)"
)


class PythonEnvironments:
    def __init__(self, folder: Path, *, may_install: bool) -> None:
        self._folder = folder
        self._may_install = may_install
        self._ready: dict[tuple[tuple[str, ...], str], Environment] = {}

    async def get(self, requirements: tuple[str, ...], version: str, progress: Progress) -> Environment:
        ready = self._ready.get((requirements, version))
        if ready and os.path.isdir(ready.folder):
            return ready
        python = await self._interpreter(version)
        if not self._may_install and requirements and not os.path.isdir(self._target(python, requirements)):
            note = f"--no-install is set, so these are missing: {', '.join(requirements)}. `prepare` installs them."
            return (await self._build(python, (), progress))._replace(notes=(note,))
        ready = self._ready[requirements, version] = await self._closest(python, requirements, progress)
        return ready

    async def _closest(self, python: str, requirements: tuple[str, ...], progress: Progress) -> Environment:
        """A skill's list often holds something that has no wheel here and that the script never uses."""
        notes: list[str] = []
        while True:
            try:
                return (await self._build(python, requirements, progress))._replace(notes=tuple(notes))
            except InstallError as error:
                culprit = _culprit(error.output, requirements)
                if culprit is None or len(notes) == _MOST_RETRIES:
                    raise
                looser = re.match(r"[\w.-]+(\[.*\])?", culprit) if Requirement(culprit).specifier else None
                requirements = tuple(sorted({*requirements, *([looser[0]] if looser else [])} - {culprit}))
                outcome = "another version was tried" if looser else "it was left out"
                notes.append(
                    f"{culprit} cannot be installed from a wheel here, so {outcome}. {shorten(error.output, 300)}"
                )

    async def _build(self, python: str, requirements: tuple[str, ...], progress: Progress) -> Environment:
        target = self._target(python, requirements)
        if requirements and not os.path.isdir(target):
            progress(f"Installing {', '.join(requirements)}")
        await build_once(target, partial(_install, python, requirements))
        if sys.platform == "win32":
            _add_python3(target / _PROGRAMS)
        return Environment(target, target / _PROGRAMS, also_reads=tuple(installation_of(Path(python).parent)))

    def _target(self, python: str, requirements: tuple[str, ...]) -> Path:
        return self._folder / digest(python, _VERSION, *requirements)

    async def _interpreter(self, version: str) -> str:
        """The server's own, unless the script asks for another and that one is installed."""
        with suppress(InvalidSpecifier, InstallError):
            if _VERSION not in SpecifierSet(version):
                find = [_uv(), "python", "find", "--quiet", "--system", "--no-project", "--no-python-downloads"]
                found = await run_tool([*find, "--", version], cwd=Path(Path.home().anchor), env=_uv_variables())
                return str(real(found.strip()))
        return BASE_PYTHON


async def _install(python: str, requirements: tuple[str, ...], folder: Path) -> None:
    # Run from the empty folder, uv finds the operator's settings and none of a skill's.
    run = partial(run_tool, cwd=folder, env=_uv_variables())
    await run([_uv(), "venv", "--quiet", "--no-project", "--relocatable", "--python", python, str(folder)])
    if not requirements:
        return
    # Starting the filled environment's Python would run its .pth files, so uv is called once and compiles nothing.
    options = ["--quiet", "--python", str(folder), "--only-binary", ":all:", "--no-compile-bytecode"]
    await run([_uv(), "pip", "install", *options, "--", *requirements])
    with suppress(InstallError):  # Some packages ship files that are not meant to compile.
        await run([python, "-I", "-S", "-m", "compileall", "-qq", "-j0", "-x", _PACKAGE_TESTS, str(folder)])


def _add_python3(programs: Path) -> None:
    """Skills call `python3`, which on Windows is missing or opens the Store."""
    if not (programs / "python3.exe").exists():
        with suppress(PermissionError):  # Another server has just added it, and is running it.
            write_atomically(programs / "python3.exe", (programs / "python.exe").read_bytes())


def _culprit(output: str, requirements: tuple[str, ...]) -> str | None:
    """The requirement that uv blames first. Other failures, such as a lost connection, blame none."""
    if "No solution found" not in output:
        return None
    reasons = output.partition("Because")[2]
    blamed = [
        (match.start(), not Requirement(each).specifier, each)
        for each in requirements
        if (match := re.search(rf"(?<![\w.-]){re.escape(Requirement(each).name)}(?![\w-])", reasons))
    ]
    return min(blamed)[2] if blamed else None


def _uv() -> str:
    from uv import find_uv_bin

    return find_uv_bin()


def _uv_variables() -> dict[str, str]:
    variables = {name: value for name, value in os.environ.items() if not _DROPPED_VARIABLES.fullmatch(name)}
    if "PIP_INDEX_URL" in variables and not variables.keys() & {"UV_INDEX_URL", "UV_DEFAULT_INDEX"}:
        variables["UV_DEFAULT_INDEX"] = variables["PIP_INDEX_URL"]
    return variables | {"PATH": search_path(), "NO_COLOR": "1", "UV_NO_WRAP": "1"}
