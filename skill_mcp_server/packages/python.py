"""Makes Python environments with uv, from wheels only. None of a package's code runs while one is built."""

import json
import os
import re
import shlex
import sys
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from anyio.to_thread import run_sync
from packaging.requirements import Requirement
from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import canonicalize_name
from uv import find_uv_bin

from skill_mcp_server.core.cache import beside, mark_used
from skill_mcp_server.core.files import write_atomically
from skill_mcp_server.core.machine import BASE_PYTHON, installation_of, search_path
from skill_mcp_server.core.names import digest
from skill_mcp_server.core.paths import real
from skill_mcp_server.core.progress import Progress
from skill_mcp_server.packages import manifests
from skill_mcp_server.packages.building import InstallError, build_once, is_built, run_tool
from skill_mcp_server.packages.ecosystem import Clues, Environment, Requirements
from skill_mcp_server.packages.python_requirements import python_packages

_VERSION = ".".join(map(str, sys.version_info[:3]))
_PROGRAMS = "Scripts" if sys.platform == "win32" else "bin"
_ESSENTIALS = ("pyvenv.cfg", "Scripts/python.exe" if sys.platform == "win32" else "bin/python")
_MOST_RETRIES = 8
_PACKAGE_TESTS = r"site-packages.*[/\\]tests?[/\\]"
_NAME_AND_EXTRAS = re.compile(r"([\w.-]+(\[.*\])?).*")
# These would send the install elsewhere, or lift the ban on building from source.
_DROPPED_VARIABLES = re.compile(
    r"VIRTUAL_ENV|CONDA_PREFIX|PYTHON.*|UV_(PYTHON|SYSTEM_PYTHON|COMPILE_BYTECODE|VENV_SEED|NO_BINARY.*)"
)


class Python:
    """Provides a virtual environment to every program, so that even a shell script has a `python`."""

    prefix = ""

    def __init__(self, folder: Path, *, may_install: bool) -> None:
        self._folder = folder
        self._may_install = may_install
        self._ready: dict[Requirements, Environment] = {}

    def requirements(self, clues: Clues) -> Requirements:
        return Requirements(
            packages=python_packages(clues), runtime_version=manifests.python_version(clues.program.text)
        )

    async def provide(self, requirements: Requirements, progress: Progress) -> Environment:
        ready = self._ready.get(requirements)
        if ready and await is_built(ready.folder, essentials=_ESSENTIALS):
            return ready
        python, packages = await _interpreter(requirements.runtime_version), requirements.packages
        if packages and not self._may_install and not await self._has(python, packages):
            if substitute := await self._recall_substitute(python, packages, progress):
                return substitute
            note = f"--no-install is set, so these are missing: {', '.join(packages)}. `prepare` installs them."
            return await self._build(python, (), progress=progress, notes=[note])
        try:
            environment = await self._build_closest(python, packages, progress)
        except InstallError:
            # The index may be out of reach, and then what was settled for earlier still serves.
            substitute = await self._recall_substitute(python, packages, progress)
            if substitute is None:
                raise
            environment = substitute
        self._ready[requirements] = environment
        return environment

    async def _build_closest(self, python: str, wanted: tuple[str, ...], progress: Progress) -> Environment:
        """Builds what it can of `wanted`. A skill often lists something that has no wheel here, and is never used."""
        packages = wanted
        complaints: dict[str, str] = {}
        while True:
            try:
                environment = await self._build(python, packages, progress=progress, notes=[])
                break
            except InstallError as error:
                culprit = _culprit(error.output, packages)
                if culprit is None or len(complaints) == _MOST_RETRIES:
                    raise
                complaints[culprit] = error.output
                remaining = set(packages) - {culprit}
                if Requirement(culprit).specifier:
                    remaining.add(_NAME_AND_EXTRAS.sub(r"\1", culprit))
                packages = tuple(sorted(remaining))
        if not complaints:
            return environment

        unmet = [requirement for requirement in complaints if requirement in wanted]
        notes = [await run_sync(_note_on, each, complaints[each], environment.folder) for each in unmet]
        names = tuple(canonicalize_name(Requirement(each).name) for each in unmet)
        record = json.dumps({"packages": packages, "notes": notes, "unmet": names}).encode()
        with suppress(OSError):
            write_atomically(self._substitute_file(python, wanted), record, mode=0o644, durable=False)
        return replace(environment, notes=tuple(notes), unmet=names)

    async def _recall_substitute(self, python: str, wanted: tuple[str, ...], progress: Progress) -> Environment | None:
        """Returns the environment that was built when `wanted` could not be, if it is still there."""
        try:
            record = json.loads(self._substitute_file(python, wanted).read_bytes())
        except (OSError, ValueError):
            return None
        packages = tuple(record["packages"])
        if not await self._has(python, packages):
            return None
        mark_used(self._substitute_file(python, wanted))
        environment = await self._build(python, packages, progress=progress, notes=record["notes"])
        return replace(environment, unmet=tuple(record.get("unmet", ())))

    async def _build(
        self, python: str, packages: tuple[str, ...], *, progress: Progress, notes: list[str]
    ) -> Environment:
        target = self._target(python, packages)
        if not await is_built(target, essentials=_ESSENTIALS):
            if packages:
                progress.report_install(packages)
            await build_once(target, partial(_install, python, packages), essentials=_ESSENTIALS)
        return Environment(
            folder=target,
            programs=target / _PROGRAMS,
            also_readable=tuple(installation_of(Path(python).parent)),
            notes=tuple(notes),
        )

    async def _has(self, python: str, packages: tuple[str, ...]) -> bool:
        return await is_built(self._target(python, packages), essentials=_ESSENTIALS)

    def _substitute_file(self, python: str, wanted: tuple[str, ...]) -> Path:
        return beside(self._target(python, wanted), ".closest")

    def _target(self, python: str, packages: tuple[str, ...]) -> Path:
        return self._folder / digest(python, _VERSION, *packages)


async def _interpreter(version: str) -> str:
    """Returns the server's own Python, unless the script asks for another and that one is installed."""
    with suppress(InvalidSpecifier, InstallError):
        if _VERSION not in SpecifierSet(version):
            find = [find_uv_bin(), "python", "find", "--quiet", "--system", "--no-project", "--no-python-downloads"]
            found = await run_tool([*find, "--", version], cwd=Path(Path.home().anchor), env=uv_variables())
            return str(real(found.strip()))
    return BASE_PYTHON


async def _install(python: str, packages: tuple[str, ...], folder: Path) -> None:
    # Run from the empty folder, uv finds the operator's settings and none of a skill's.
    run = partial(run_tool, cwd=folder, env=uv_variables())
    await run([find_uv_bin(), "venv", "--quiet", "--no-project", "--relocatable", "--python", python, str(folder)])
    if not packages:
        return
    # Starting the filled environment's Python would run its .pth files, so uv is called once and compiles nothing.
    options = ["--quiet", "--python", str(folder), "--only-binary", ":all:", "--no-compile-bytecode"]
    await run([find_uv_bin(), "pip", "install", *options, "--", *packages])
    with suppress(InstallError):  # Some packages ship files that are not meant to compile.
        await run([python, "-I", "-S", "-m", "compileall", "-qq", "-j0", "-x", _PACKAGE_TESTS, str(folder)])


def _culprit(output: str, packages: tuple[str, ...]) -> str | None:
    """Returns the requirement that uv blames first. Other failures, such as a lost connection, blame none."""
    if "No solution found" not in output:
        return None
    reasons = output.partition("Because")[2]
    positions = {}
    for package in packages:
        if mention := re.search(rf"(?<![\w.-]){re.escape(Requirement(package).name)}(?![\w-])", reasons):
            positions[package] = mention.start()
    # Of two requirements for one package, the one with a version is the likelier cause.
    return min(positions, key=lambda package: (positions[package], not Requirement(package).specifier), default=None)


def _note_on(requirement: str, complaint: str, environment: Path) -> str:
    """Says why uv could not meet the requirement, what the environment has instead, and what would help."""
    without_marker = requirement.partition(";")[0]
    advice = f" If the code needs it, run `pip install {shlex.quote(without_marker)}` with run_skill_code"
    if "no usable wheels" in complaint:
        cause, advice = "cannot be installed from a wheel here", f"{advice}, which builds it from source."
    elif "no wheels with a matching" in complaint:
        cause, advice = "is not made for this system or this Python", ""
    elif re.search(r"there (is|are) no versions? of|was not found in|Because only .* available", complaint):
        cause, advice = "is not in the package index", ""
    else:
        cause, advice = "does not fit this Python or the other requirements", f"{advice}."

    name = canonicalize_name(Requirement(requirement).name)
    outcome = "it was left out"
    for pattern in ("lib/*/site-packages/*.dist-info", "Lib/site-packages/*.dist-info"):
        for folder in environment.glob(pattern):
            installed, _, version = folder.stem.rpartition("-")
            if canonicalize_name(installed) == name:
                outcome = f"another version was installed: {version}"
    return f"{requirement} {cause}, so {outcome}.{advice}"


def uv_variables() -> dict[str, str]:
    """Returns the environment for uv outside the sandbox, which holds the operator's index settings."""
    variables = {name: value for name, value in os.environ.items() if not _DROPPED_VARIABLES.fullmatch(name)}
    if "PIP_INDEX_URL" in variables and not variables.keys() & {"UV_INDEX_URL", "UV_DEFAULT_INDEX"}:
        variables["UV_DEFAULT_INDEX"] = variables["PIP_INDEX_URL"]
    return variables | {"PATH": search_path(), "NO_COLOR": "1", "UV_NO_WRAP": "1"}
