"""What one program needs installed: what its skill declares, and what it imports without declaring."""

import sys
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from skill_mcp_server.packages import manifests
from skill_mcp_server.packages.imports import Imports, trace
from skill_mcp_server.packages.skill_code import Program, SkillCode
from skill_mcp_server.packages.well_known import well_known

NODE_PREFIX = "npm:"


class Requirements(NamedTuple):
    python: tuple[str, ...] = ()
    python_version: str = ""
    node: tuple[tuple[str, str], ...] = ()
    files: tuple[Path, ...] = ()
    """The files that the program is made of."""


@lru_cache(maxsize=256)
def requirements_of(
    code: SkillCode, program: Program, described: tuple[str, ...], granted: tuple[str, ...]
) -> Requirements:
    """`described` comes from the skill's header, and `granted` from the operator."""
    imports = trace(code, program.path, program.language, program.text)
    only_node = imports.languages <= {"node", "typescript"}
    uses_python = not only_node and (
        program.language == "python" or any("python" in text or ".py" in text for text in imports.texts.values())
    )
    uses_node = program.language != "python" or bool(imports.languages & {"node", "typescript"})
    return Requirements(
        _python(code, imports, described, granted) if uses_python else (),
        manifests.python_version(program.text),
        _node(code, imports, granted) if uses_node else (),
        tuple(imports.texts),
    )


def _python(code: SkillCode, imports: Imports, described: tuple[str, ...], granted: tuple[str, ...]) -> tuple[str, ...]:
    wanted = list(manifests.python_requirements(code, imports.texts))
    wanted += [manifests.checked_requirement(each, "The grant") for each in granted if not each.startswith(NODE_PREFIX)]
    # A header's `dependencies` also lists programs, other skills and prose.
    familiar = {_name(Requirement(each)) for each in well_known().python.values()}
    for requirement in filter(None, map(manifests.plain_requirement, described)):
        is_package = _name(requirement) in familiar or requirement.specifier or imports.unknown
        if is_package and _name(requirement) not in ("python", "python3", "none", *well_known().programs):
            wanted.append(requirement)
    # People list standard modules too, and on an index those names belong to strangers.
    wanted = [each for each in wanted if each.name.lower() not in sys.stdlib_module_names]
    names = {_name(each).removesuffix("-headless").removesuffix("-binary") for each in wanted}
    for each in map(Requirement, imports.python):
        if each.specifier or _name(each).removesuffix("-headless").removesuffix("-binary") not in names:
            wanted.append(each)
    for each in wanted:
        each.name = _name(each)
    return tuple(sorted(set(map(str, wanted))))


def _node(code: SkillCode, imports: Imports, granted: tuple[str, ...]) -> tuple[tuple[str, str], ...]:
    wanted = dict.fromkeys(imports.node & well_known().node, "latest")
    if imports.node or imports.languages & {"node", "typescript"}:
        wanted |= manifests.node_requirements(code, imports.texts, imports.node)
        for text in (each.removeprefix(NODE_PREFIX) for each in granted if each.startswith(NODE_PREFIX)):
            name, _, version = text[1:].partition("@")
            wanted[text[:1] + name] = manifests.checked_node_range(text[:1] + name, version or "latest", "The grant")
    if "typescript" in imports.languages:
        wanted.setdefault("tsx", "latest")
    return tuple(sorted(wanted.items()))


def _name(requirement: Requirement) -> str:
    return canonicalize_name(requirement.name)
