"""Works out which Python packages a program needs: those that its skill declares, and those that it only imports."""

import sys

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from skill_mcp_server.packages import manifests
from skill_mcp_server.packages.ecosystem import Clues
from skill_mcp_server.packages.imports import NODE_LANGUAGES
from skill_mcp_server.packages.well_known import well_known

_NO_PACKAGES = ("python", "python3", "none")


def python_packages(clues: Clues) -> tuple[str, ...]:
    """Returns the requirements in order, each spelled in its one normal way."""
    if not _uses_python(clues):
        return ()
    wanted = list(manifests.python_requirements(clues.code, clues.imports.texts))
    wanted += [manifests.checked_requirement(package, where="The grant") for package in clues.granted]
    wanted += _from_the_header(clues)
    # People list standard modules too, and on an index those names belong to strangers.
    wanted = [requirement for requirement in wanted if requirement.name.lower() not in sys.stdlib_module_names]

    declared = {_family(requirement) for requirement in wanted}
    for imported in clues.imports.python:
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
    return any("python" in text or ".py" in text for text in clues.imports.texts.values())


def _from_the_header(clues: Clues) -> list[Requirement]:
    """A header's `dependencies` also lists programs, skills and prose, so each needs a sign of being a package."""
    familiar = {canonicalize_name(Requirement(package).name) for package in well_known().python.values()}
    packages = []
    for text in clues.from_header:
        requirement = manifests.plain_requirement(text)
        if requirement is None:
            continue
        name = canonicalize_name(requirement.name)
        if name in _NO_PACKAGES or name in well_known().programs:
            continue
        if name in familiar or requirement.specifier or clues.imports.unknown:
            packages.append(requirement)
    return packages


def _family(requirement: Requirement) -> str:
    """Builds such as opencv-python and opencv-python-headless provide one module, so only one may be installed."""
    return canonicalize_name(requirement.name).removesuffix("-headless").removesuffix("-binary")
