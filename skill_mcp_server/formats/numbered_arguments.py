"""Decides where `$0`, `$1` and so on stand for a skill's arguments.

Claude Code replaces them everywhere. But in most skills they are money, or belong to a shell script.
"""

import re

from skill_mcp_server.core.skill import Metadata

_NUMBER = re.compile(
    r"\$(?<!\$\$)(?<![Cc]osts \$)(?P<index>\d)"
    r"(?![^\W_]|[%+]|[-–.,]\d|(?:/| per )(?:mo|month|yr|year|day|hr|hour|user|seat)\b)"
)
_INDEXED = re.compile(r"\$ARGUMENTS\[(?P<index>\d)\]")
_ESCAPED = re.compile(r"(?<!\\)\\\$")
_AMOUNT = re.compile(r"\$(?:\d|\[?[XYN]+\b)")
# An unclosed block runs to the end, which keeps the search linear.
_CODE = re.compile(r"^[ \t]*+(?P<fence>```|~~~).*?(?:^[ \t]*+(?P=fence)|\Z)|`[^`\n]*+`", re.MULTILINE | re.DOTALL)
# These are signs of a script, a shell function, a regular expression or a query, whose `$1` is its own.
_HAS_OWN_NUMBERS = re.compile(r"#!|\(\) ?\{|\$[@#]|\b(?:g?awk|perl|sed|function|dirname|replace|WHERE|VALUES)\b")
_MENTION = re.compile(r"`\$\d`")
_HINTED_ARGUMENT = re.compile(r"\[[^\]]*\]|<[^>]*>|\S+")
_MOST_BARE_WORDS = 3


def numbered_arguments(body: str, meta: Metadata) -> set[int]:
    """Returns the position in `body` of each `$N` that stands for an argument."""
    if "$" not in body:
        return set()
    count = len(meta.argument_names) or _hinted_count(meta.argument_hint) or _implied_count(body)
    if not count:
        return set()
    text = _CODE.sub(_blank_if_it_has_own_numbers, body)
    if text != body:  # Then a number that stands alone in backticks is most likely a remark about that code.
        text = _MENTION.sub("    ", text)
    return {match.start() for match in _NUMBER.finditer(text) if int(match["index"]) < count}


def _hinted_count(hint: str) -> int:
    """Returns how many arguments the hint lists. A sentence, such as "describe what you want", lists none."""
    arguments = _HINTED_ARGUMENT.findall(hint)
    if len(arguments) > _MOST_BARE_WORDS and all(word.isalpha() for word in arguments[:_MOST_BARE_WORDS]):
        return 0
    return len(arguments)


def _implied_count(body: str) -> int:
    """Returns how many arguments a skill that declares none takes, if its prose counts from `$0` and names no price."""
    if "$0" not in body and "$ARGUMENTS[0]" not in body:
        return 0
    prose = _ESCAPED.sub("", _CODE.sub(" ", body))
    if _AMOUNT.search(_NUMBER.sub("", prose)):
        return 0
    indexes = {int(index) for index in _NUMBER.findall(prose) + _INDEXED.findall(body)}
    if indexes != set(range(len(indexes))):
        return 0
    return len(indexes)


def _blank_if_it_has_own_numbers(code: re.Match[str]) -> str:
    if _HAS_OWN_NUMBERS.search(code[0]):
        return " " * len(code[0])
    return code[0]
