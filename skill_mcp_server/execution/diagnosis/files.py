"""Finds the files that a run could not use. No sandbox records those, so each path that the run names is checked."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from skill_mcp_server.core.paths import inside, real
from skill_mcp_server.execution.diagnosis.evidence import DENIED, Evidence, Finding
from skill_mcp_server.permissions.protected_paths import ProtectedPaths
from skill_mcp_server.permissions.rights import WritableCopy
from skill_mcp_server.sandbox.policy import access_in

_ABOUT_A_FILE = re.compile(
    rf"{DENIED.pattern}|No such|ENOENT|not found|not exist|nonexistent|cannot|could not", re.IGNORECASE
)
_PATH = re.compile(r"""["']([\w.~/][^"'\n]{1,500})["']|(?<![\w.:/])([\w.-]{0,99}/[^\s:"',)]{1,500})""")
_STACK_FRAME_STARTS = ('File "', "at ")
_LONGEST_PATH = 500
_MOST_PATHS = 20


def closed_files(evidence: Evidence, protected: ProtectedPaths) -> Iterator[Finding]:
    """Explains each path in the run's arguments or complaints that its policy hid or kept read-only."""
    if not evidence.is_confined:
        return
    layers = evidence.command.policy.layers()
    for text, was_denied in _paths_named(evidence):
        relative = text.removeprefix(f"{evidence.command.cwd}/")
        if not relative.startswith(("/", "~")):
            yield from _file_of_the_skill(evidence, relative)
            if not was_denied:
                continue
            path = _path_to_explain(evidence, str(evidence.command.cwd / relative))
        else:
            path = _path_to_explain(evidence, text)
        if path is None:
            continue

        access = access_in(layers, str(path))
        if access == "hidden":
            yield from _hidden(evidence, path, protected)
        elif access == "read" and was_denied:
            yield from _read_only(evidence, path, protected)


def _paths_named(evidence: Evidence) -> list[tuple[str, bool]]:
    """Returns each text that may be a path, and whether the output says that access to it was denied."""
    in_arguments = []
    if evidence.failed:
        _interpreter, _script, *arguments = evidence.command.argv
        in_arguments = [(argument, False) for argument in arguments if len(argument) < _LONGEST_PATH]

    in_output = []
    for line in evidence.output.split("\n"):
        if _ABOUT_A_FILE.search(line) and not line.lstrip().startswith(_STACK_FRAME_STARTS):
            was_denied = DENIED.search(line) is not None
            in_output += [(quoted or bare, was_denied) for quoted, bare in _PATH.findall(line)]
    return in_arguments + in_output[-_MOST_PATHS:]


def _path_to_explain(evidence: Evidence, text: str) -> Path | None:
    """Returns the real path that `text` stands for, unless it is no place of the user's that a grant could open."""
    context = evidence.context
    if "\0" in text:
        return None
    if not os.path.exists(text):  # The script may have expanded `~`, which stands for the user's home.
        text = text.replace(str(context.home), "~", 1)
    path = context.original_of(real(os.path.expanduser(text)))
    folder = _folder_of(path)
    if not os.path.isdir(folder) or folder == folder.parent or inside(path, "/proc") or inside(path, "/sys"):
        return None
    if context.snapshot.hides(path):
        return None
    if evidence.command.env["TMPDIR"] == str(folder) == "/tmp" and not os.path.exists(path):
        return None  # The run has a /tmp of its own.
    return path


def _file_of_the_skill(evidence: Evidence, relative: str) -> Iterator[str]:
    """Explains a path that starts at the skill's folder, and not at the working folder."""
    context = evidence.context
    if os.path.exists(evidence.command.cwd / relative) or not os.path.isfile(context.code.folder / relative):
        return
    yield (
        "Paths start at the workspace. "
        f"For the skill's own {relative}, give {context.skill_folder / relative}. "
        f"Only if a script has that path built in, set cwd to {context.code.folder}, "
        "and give other files by their full paths."
    )


def _hidden(evidence: Evidence, path: Path, protected: ProtectedPaths) -> Iterator[Finding]:
    context = evidence.context
    if os.path.exists(path):
        if right := protected.right_to(path, writing=False, sources=context.sources):
            alternative = f"move it into the workspace, {context.workspace}"
            yield evidence.denial(f"Code cannot see {path}.", right, alternative=alternative)
        else:
            yield f"Code cannot see {path}, and the user is not asked to open such a place."
    elif evidence.failed or DENIED.search(evidence.output):  # It is taken for a file that the run wanted to make.
        advice = f"Code cannot use {path.parent}. Use the workspace, {context.workspace}, or $TMPDIR"
        if right := protected.right_to(path, writing=True, sources=context.sources):
            yield evidence.denial(f"{advice}, unless it has to be there.", right)
        else:
            yield f"{advice}."


def _read_only(evidence: Evidence, path: Path, protected: ProtectedPaths) -> Iterator[Finding]:
    context = evidence.context
    closed_git_folders = [
        each for each in evidence.command.policy.movable if each.name == ".git" and inside(path, each)
    ]
    if inside(path, context.code.folder):
        advice = f"A skill is read-only. Write to the workspace, {context.workspace}, unless it must change itself."
        if context.written_by_model and not context.calling_skills and os.path.isfile(path):
            advice += " To correct the skill, write the new file to the workspace, and call save_skill."
        yield evidence.denial(advice, WritableCopy())
    elif closed_git_folders:
        yield (
            "Beside so many repositories, code can commit only in those that its call names. "
            f"Give {closed_git_folders[0].parent} as the cwd, or in an argument."
        )
    elif any(inside(path, writable) for writable in context.writable_folders):
        yield f"{path} steers other programs, so code may not change it under any grant."
    elif any(inside(path, readable) for readable in context.grant.read):
        note = f"{_folder_of(path)} is read-only."
        if right := protected.right_to(path, writing=True, sources=context.sources):
            yield evidence.denial(note, right)
        else:
            yield note


def _folder_of(path: Path) -> Path:
    return path if os.path.isdir(path) else path.parent
