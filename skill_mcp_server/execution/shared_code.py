"""Finds the code outside a skill's folder that its scripts use, such as a plugin's `bin` or a repository's `lib`."""

import re
from functools import lru_cache
from pathlib import Path

from skill_mcp_server.catalog.skill_files import SkillFiles
from skill_mcp_server.packages.skill_code import SkillCode

_LOOKS_UPWARD = re.compile(r"\.\.[/\"']|/\.\.|PLUGIN_ROOT|\.parent\.parent|parents\[|dirname\(\s*(os\.path\.)?dirname")
# A script works out the folder above in many ways, but then names one of these.
_USUAL_FOLDER = re.compile(
    r"""(?:[})]"?/|\$\w+"?/|[/,] ?["'])(_?(?:bin|common|core|helpers|libs?|scripts|shared|src|tools|utils))\b"""
)
_NAMED_OUTRIGHT = re.compile(r"""(?:\.\.|PLUGIN_ROOT(?::-[^}]{0,99})?\}?"?|\bskills)/(\w[\w.-]{0,99})""")
_LEVELS = 4
_MOST_NAMES = 50
_MOST_FILES_READ = 200


def code_of(files: SkillFiles, *, script: Path | None = None) -> SkillCode:
    """Returns the skill's code, with the shared places that its instructions cite or its scripts name."""
    shared = list(files.shared)
    if script and not any(folder in script.parents for folder in (files.folder, *shared)):
        shared.append(script)
    if files.plugin_root != files.folder and (programs := files.opened_by_citing(files.plugin_root / "bin")):
        shared.append(programs)

    code = _code_in(files, tuple(dict.fromkeys(shared)))
    for _round in range(2):  # What a script uses may use more in turn.
        more = [place for place in _places_named_in(code, files) if place not in code.shared]
        if not more:
            break
        code = _code_in(files, (*code.shared, *more))
    return code


def _places_named_in(code: SkillCode, files: SkillFiles) -> list[Path]:
    """Returns the places above the skill's folder that its code names, as far as a skill may use them."""
    places = []
    for name in _names_in(code):
        for above in files.folder.parents[:_LEVELS]:
            if (above / name).exists() and (place := files.opened_by_citing(above / name, alone=True)):
                places.append(place)
    return list(dict.fromkeys(places))


def _code_in(files: SkillFiles, shared: tuple[Path, ...]) -> SkillCode:
    return SkillCode.of(files.folder, shared, hidden=files.hidden_inside([files.folder, *shared]))


@lru_cache(maxsize=256)
def _names_in(code: SkillCode) -> tuple[str, ...]:
    names: set[str] = set()
    own_files_first = sorted(code.files, key=lambda path: (code.folder not in path.parents, path))
    for path in own_files_first[:_MOST_FILES_READ]:
        text = code.text(path)
        names.update(_NAMED_OUTRIGHT.findall(text))
        if _LOOKS_UPWARD.search(text):
            names.update(_USUAL_FOLDER.findall(text))
    return tuple(sorted(names)[:_MOST_NAMES])
