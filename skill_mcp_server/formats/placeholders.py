"""Fills in the placeholders of a SKILL.md, which are those of Claude Code. Everything else in it is plain text."""

import json
import re
from collections.abc import Callable
from functools import cached_property

from skill_mcp_server.core import limits
from skill_mcp_server.core.errors import Error
from skill_mcp_server.core.skill import Json, Metadata
from skill_mcp_server.formats.numbered_arguments import numbered_arguments

ARGUMENTS = re.compile(r"\$ARGUMENTS\b(?!\[)|\$\{ARGUMENTS\}")
SKILL_FOLDER = re.compile(r"\{baseDir\}|\$\{CLAUDE_SKILL_DIR(?::?[-?][^{}\n]{0,200})?\}|\$CLAUDE_SKILL_DIR\b")
PLUGIN_ROOT = re.compile(r"\$\{CLAUDE_PLUGIN_ROOT(?::?[-?][^{}\n]{0,200})?\}|\$CLAUDE_PLUGIN_ROOT\b")

_START = r"(?=[$\\{])"  # Looking at the first character alone makes the search quicker.
_VARIABLE = (
    rf"(?P<folder>{SKILL_FOLDER.pattern})|(?P<plugin_root>{PLUGIN_ROOT.pattern})"
    r"|\$\{(?P<variable>CLAUDE_(?:SESSION_ID|EFFORT|PROJECT_DIR|PLUGIN_DATA))\}"
)
_ARGUMENT = rf"(?P<all>{ARGUMENTS.pattern})|\$ARGUMENTS\[(?P<index>[0-9]{{1,4}})\]|\$(?P<number>[0-9])"
# One backslash in front makes an argument's placeholder plain text. Two do not.
_ESCAPE = r"(?P<escape>(?<!\\)\\)?"
# Searching for plain text is many times faster than the pattern, and few bodies hold any.
_MARKERS = ("ARGUMENTS", "{baseDir}", "CLAUDE_")
# Unlike in a shell, the backslashes of a Windows path and the apostrophe in "don't" are plain text.
_WORD = re.compile(r"""'(?P<single_quoted>[^']*)'(?!\S)|(?:"[^"]*"|\S)+""")
_DOUBLE_QUOTED = re.compile(r'"([^"]*)"')


def fill_in(body: str, meta: Metadata, values: Json, *, variable: Callable[[str], str]) -> str:
    """Returns `body` with the values of the skill's parameters. If the text leaves any out, they all follow it.

    `variable` gives the value for a name such as `CLAUDE_SKILL_DIR`.
    """
    return _Filler(body, meta, values, variable).text()


class _Filler:
    """Replaces the placeholders in one pass, so that nothing is substituted inside what was substituted."""

    def __init__(self, body: str, meta: Metadata, values: Json, variable: Callable[[str], str]) -> None:
        self._body = body
        self._meta = meta
        self._values = values
        self._variable = variable
        self._takes_task = meta.parameters is None
        self._arguments: str = values.get("task", "") if self._takes_task else _as_text(values)
        self._numbered = numbered_arguments(body, meta)
        self._used_whole = False
        self._used_indexes: set[int] = set()
        self._added_size = 0

    def text(self) -> str:
        text = self._body
        if self._numbered or self._meta.argument_names or any(marker in text for marker in _MARKERS):
            text = self._pattern().sub(self._replacement, text)
        if not self._arguments or self._has_used_all():
            return text
        label = "Task" if self._takes_task else "Arguments"
        return f"{text}\n\n{label}: {self._arguments}"

    def _pattern(self) -> re.Pattern[str]:
        # The longest name goes first, so that `$a` does not match in `$a-b`.
        names = sorted(self._meta.argument_names, key=len, reverse=True)
        names = [name for name in names if not _is_a_loop_variable(name, self._body)]
        any_name = "|".join(map(re.escape, names)) or "(?!)"
        named = rf"\$(?P<name>{any_name})(?![A-Za-z0-9_])"
        return re.compile(rf"{_START}(?:{_VARIABLE}|{_ESCAPE}(?:{_ARGUMENT}|{named}))")

    def _replacement(self, match: re.Match[str]) -> str:
        if match["folder"]:
            return self._variable("CLAUDE_SKILL_DIR")
        if match["plugin_root"]:
            return self._variable("CLAUDE_PLUGIN_ROOT")
        if match["variable"]:
            return self._variable(match["variable"])
        if match["escape"]:
            return self._unescaped(match)

        argument = self._argument(match)
        if argument is None:
            return match[0]
        self._added_size += len(argument)
        if self._added_size > limits.TEMPLATE_BYTES:
            limit = limits.size(limits.TEMPLATE_BYTES)
            raise Error(
                f"The task would add more than the limit of {limit}. Put the text in a file, and pass its name."
            )
        return argument

    def _unescaped(self, match: re.Match[str]) -> str:
        # In a skill that takes no arguments by position, the backslash of `\$1` belongs to its shell code.
        if match["number"] and not (self._numbered or self._meta.argument_names or self._meta.argument_hint):
            return match[0]
        return match[0].removeprefix("\\")

    def _argument(self, match: re.Match[str]) -> str | None:
        """Returns what an argument's placeholder stands for, or None if it stays as it is."""
        if match["all"]:
            self._used_whole = True
            return self._arguments
        if match["name"]:
            return self._word(self._meta.argument_names.index(match["name"])) or ""
        if match["index"]:
            return self._word(int(match["index"]))
        if match.start() in self._numbered:
            return self._word(int(match["number"]))
        return None

    def _word(self, index: int) -> str | None:
        if index >= len(self._words):
            return None
        self._used_indexes.add(index)
        return self._words[index]

    def _has_used_all(self) -> bool:
        if self._used_whole:
            return True
        return self._takes_task and bool(self._used_indexes) and len(self._used_indexes) == len(self._words)

    @cached_property
    def _words(self) -> list[str]:
        """The arguments by position: the words of the task, or the parameters that `arguments` names."""
        if not self._takes_task:
            return [_as_text(self._values.get(name, "")) for name in self._meta.argument_names]
        words = []
        for match in _WORD.finditer(self._arguments):
            if match["single_quoted"] is None:
                words.append(_DOUBLE_QUOTED.sub(r"\1", match[0]))
            else:
                words.append(match["single_quoted"])
        return words


def _is_a_loop_variable(name: str, body: str) -> bool:
    """Says whether the skill's shell code sets `name` itself, so that `$name` is not the argument."""
    for_loop = rf"\bfor {re.escape(name)} in\b.{{0,200}}(;|\n)\s*do\b"
    while_loop = rf"\bwhile .{{0,200}}\bread (-r )?{re.escape(name)}\b"
    return re.search(f"{for_loop}|{while_loop}", body) is not None


def _as_text(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
