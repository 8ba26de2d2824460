"""Makes the paths in a call mean what they did on the machine of the skill's author."""

import os
import re
import shlex
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from skill_mcp_server.execution.context import RunContext
from skill_mcp_server.execution.plan import Invocation
from skill_mcp_server.execution.runnable_copy import with_runnable_helpers
from skill_mcp_server.formats.shell import HEREDOC
from skill_mcp_server.packages.companions import companions_of

_OPTION_AND_VALUE = re.compile(r"(--?[\w-]+=)?(.*)", re.DOTALL)
_PLACEHOLDER = re.compile(r"^(?:<[\w -]{0,30}>|\$?\{\w{0,30}\}|\$[A-Z_]{1,30})/")
_LONGEST_PATH = 1000
# Here-documents, comments and quoted strings are no commands. Within double quotes, `$(` starts one again.
_TEXT = re.compile(
    rf"""{HEREDOC.pattern}|\\.|(?<!\S)#[^\n]*+|'[^']*+'|"(?:[^"\\$]|\\.|\$(?!\())*+"|"\$\(|\)\"""", HEREDOC.flags
)
# It finds a path where a command starts, alone or after its interpreter.
_EXECUTED_PATH = re.compile(
    r"""
    (?P<before> (?: ^ | && | [;|] | \$\( ) [ \t]*+ (?: \w++= (?: \$\([^()\n]*+\) | \S )*+ [ ] )*+
        (?: (?: python3? | bash | sh | node | bun | tsx | source | uv[ ]run | npx )
            (?: [ ]--(?:with|python)[ ]\S++ | [ ]-[\w=.-]++ )*+ [ ]++ ){0,2}+ )
    (?P<quote>["']?) (?P<path> [\w./~{}-]++ ) (?P=quote) (?= [\s;&|)] | $ )
    """,
    re.VERBOSE | re.MULTILINE,
)


def as_the_author_meant(context: RunContext, invocation: Invocation) -> tuple[RunContext, Invocation]:
    """Returns a run whose arguments, helpers and files in the workspace are found. It reads and writes files."""
    program, cwd = invocation.program, invocation.cwd
    arguments = _placed_arguments(invocation.arguments, context, cwd=cwd)
    roots = [context.workspace, *context.grant.folders]
    text = program.text if context.written_by_model else ""
    program = program._replace(companions=companions_of(program.language, text, arguments, cwd=cwd, roots=roots))
    return with_runnable_helpers(context, program), replace(invocation, program=program, arguments=arguments)


def with_scripts_found(shell_code: str, context: RunContext) -> str:
    """Returns a model's shell code so that it finds a script of the skill by the path that the instructions give."""
    texts = [match.span() for match in _TEXT.finditer(shell_code)]

    def rewritten(match: re.Match[str]) -> str:
        if any(start < match.start("quote") < end for start, end in texts):
            return match[0]
        word = _word_for_script(match["path"], context)
        return match["before"] + word if word else match[0]

    return _EXECUTED_PATH.sub(rewritten, shell_code)


def _word_for_script(path: str, context: RunContext) -> str | None:
    """Returns the shell's word that leads to the skill's script `path`, or None if the skill has no such script."""
    code = context.code
    if path.startswith(f"{code.folder}/"):
        if Path(os.path.normpath(path)) not in code.files:
            return None
        # The run may have a copy of the skill, in which the script can be executed.
        return f'"$SKILL_DIR"{path.removeprefix(str(code.folder))}'

    relative = _below_the_skill(path, context) or path
    if "/" not in path:
        if "." not in path:  # It is a command on the PATH.
            return None
        namesakes = code.files_named(path)
        if len(namesakes) == 1:
            relative = code.relative(namesakes[0])
    if os.path.isabs(relative) or Path(os.path.normpath(code.folder / relative)) not in code.files:
        return None
    # The choice is left to the shell, because the code may change its folder, or make a file of that name first.
    return f'"$([ -e {path} ] && echo {path} || echo "$SKILL_DIR"/{shlex.quote(relative)})"'


def _placed_arguments(arguments: Sequence[str], context: RunContext, *, cwd: Path) -> list[str]:
    """Does for a script's arguments what the author's shell would have done with `~`, and finds the skill's files."""
    placed = []
    for argument in arguments:
        match = _OPTION_AND_VALUE.fullmatch(argument)
        assert match
        option, value = match[1] or "", match[2]
        if len(value) < _LONGEST_PATH and "\0" not in value and "\n" not in value:
            value = _placed(value, context, cwd=cwd)
        placed.append(option + value)
    return placed


def _placed(value: str, context: RunContext, *, cwd: Path) -> str:
    relative = _below_the_skill(value, context)
    # Where the folder is there, the file may be an output that is yet to be made.
    if relative and os.path.exists(context.code.folder / relative) and not os.path.exists((cwd / value).parent):
        return str(context.code.folder / relative)
    if value != "~" and not value.startswith(("~/", f"~{os.sep}")):
        return value
    # What a program keeps for itself is in the skill's private HOME. A document is in the user's.
    in_home = value[2:]
    is_granted = any(Path.home().joinpath(in_home).is_relative_to(folder) for folder in context.grant.folders)
    is_private = in_home.startswith(".") or (in_home != "" and os.path.exists(context.home / in_home))
    home = context.home if context.caller.remote or (is_private and not is_granted) else Path.home()
    return f"{home}{value[1:]}"


def _below_the_skill(path: str, context: RunContext) -> str | None:
    """Returns the rest of a path that starts at a placeholder for the skill's folder, or leads through its name."""
    if placeholder := _PLACEHOLDER.match(path):
        rest = path[placeholder.end() :]
        return _below_the_skill(rest, context) or rest
    if "://" in path or " " in path:
        return None
    for name in context.skill_names:
        if through := re.search(rf"(?:^(?:\./)?|(?:^|/)skills/){re.escape(name)}/(?=.)", path):
            return path[through.end() :]
    return None
