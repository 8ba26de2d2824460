"""Works out which Python packages a program needs: those that its skill declares, and those that it only imports."""

import sys

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from skill_mcp_server.packages import manifests
from skill_mcp_server.packages.ecosystem import Clues
from skill_mcp_server.packages.imports import NODE_LANGUAGES
from skill_mcp_server.packages.program_table import INSTALLERS, program_table
from skill_mcp_server.packages.well_known import well_known

_NO_PACKAGES = ("python", "python3", "none")


def python_packages(clues: Clues) -> tuple[str, ...]:
    """Returns the requirements in order, each spelled in its one normal way."""
    wanted: list[Requirement] = []
    if _uses_python(clues):
        wanted += manifests.python_requirements(clues.code, clues.imports.own_texts)
        wanted += [manifests.checked_requirement(package, where="The grant") for package in clues.named.granted]
        wanted += _from_the_header(clues)
    in_manifests = {_family(requirement) for requirement in wanted}
    wanted += [each for each in _from_install_steps(clues) if _family(each) not in in_manifests]
    # People list standard modules too, and on an index those names belong to strangers.
    wanted = [requirement for requirement in wanted if requirement.name.lower() not in sys.stdlib_module_names]

    declared = {_family(requirement) for requirement in wanted}
    for imported in _well_known_packages(clues):
        requirement = Requirement(imported)
        if requirement.specifier or _family(requirement) not in declared:
            wanted.append(requirement)

    for requirement in wanted:
        requirement.name = canonicalize_name(requirement.name)
    return tuple(sorted({str(requirement) for requirement in wanted}))


def _uses_python(clues: Clues) -> bool:
    if clues.program.language == "python":
        return True
    if clues.imports.languages <= NODE_LANGUAGES:
        return False
    if clues.imports.unknown_commands:
        return True
    return any("python" in text or ".py" in text for text in clues.imports.texts.values())


def _well_known_packages(clues: Clues) -> set[str]:
    commands = well_known().python_commands
    return clues.imports.python | {commands[name] for name in clues.imports.unknown_commands & commands.keys()}


def _from_install_steps(clues: Clues) -> list[Requirement]:
    """Returns those that the program uses. If it lacks something that none is named for, any may be the one."""
    listed: dict[str, Requirement] = {}
    for requirement in filter(None, map(manifests.plain_requirement, clues.named.in_install_steps)):
        if _family(requirement) not in (*_NO_PACKAGES, *INSTALLERS):
            listed.setdefault(_family(requirement), requirement)
    if not listed:
        return []

    imports = clues.imports
    commands = imports.unknown_commands - well_known().commands
    used = {_family(Requirement(package)) for package in _well_known_packages(clues)}
    used.update(map(canonicalize_name, imports.unknown | commands))
    lacks_a_command = any(canonicalize_name(name) not in listed for name in commands)
    lacks_a_module = any(canonicalize_name(name) not in listed for name in imports.unknown - imports.optional)
    if lacks_a_command or lacks_a_module:  # A well-known package is known not to have it.
        used.update(listed.keys() - {_family(Requirement(package)) for package in well_known().python.values()})
    return [requirement for name, requirement in listed.items() if name in used]


def _from_the_header(clues: Clues) -> list[Requirement]:
    """A header's `dependencies` also lists programs, skills and prose, so each needs a sign of being a package."""
    familiar = {canonicalize_name(Requirement(package).name) for package in well_known().python.values()}
    packages = []
    for text in clues.named.in_header:
        requirement = manifests.plain_requirement(text)
        if requirement is None:
            continue
        name = canonicalize_name(requirement.name)
        if name in _NO_PACKAGES or name in program_table().commands:
            continue
        if name in familiar or requirement.specifier or clues.imports.unknown or name in clues.imports.commands:
            packages.append(requirement)
    return packages


def _family(requirement: Requirement) -> str:
    """Builds such as opencv-python and opencv-python-headless provide one module, so only one may be installed."""
    return canonicalize_name(requirement.name).removesuffix("-headless").removesuffix("-binary")
