"""Finds what a model would read in a text and a person would not see: invisible characters and HTML comments."""

import re
import unicodedata
from collections import Counter

from skill_mcp_server.core.text import count, line_at, shorten

_COMMENT = re.compile(r"<!--(.*?)(?:-->|\Z)", re.DOTALL)
_FENCE = re.compile(r"^[ \t]*+```[^`\n]*+$", re.MULTILINE)
_NOT_PLAIN = re.compile(r"[^\t\n\f\x20-\x7e]+")
_VARIATION_SELECTORS = re.compile("[\ufe00-\ufe0f\U000e0100-\U000e01ef]{2,}")
# An emoji such as a family is several, with a joiner between them.
_JOINED_EMOJI = re.compile("(?<=[\ufe0f\u2600-\u27bf\U0001f300-\U0001faff])\u200d")
_BLANK_LETTERS = "\u115f\u1160\u3164\uffa0"
_TAGS = range(0xE0020, 0xE007F)
_TAG_OFFSET = 0xE0000


def hidden_in(name: str, text: str) -> list[str]:
    """Returns a sentence on each kind of hidden text in the file `name`."""
    sentences = []
    if characters := _invisible_characters_in(text):
        sentences.append(f"{name} has {characters}")
    if name.lower().endswith(".md") and (comments := _comments_in(text)):
        sentences.append(f"{name} has {comments}")
    return sentences


def _invisible_characters_in(text: str) -> str:
    unusual = "".join(_NOT_PLAIN.findall(_JOINED_EMOJI.sub("", text)))
    invisible = Counter("".join(_VARIATION_SELECTORS.findall(text)))
    invisible.update({char: number for char, number in Counter(unusual).items() if _is_invisible(char)})
    if not invisible:
        return ""

    first = min(invisible, key=text.index)
    kind = f"U+{ord(first):04X} {unicodedata.name(first, '')}".strip()
    place = f"the first on line {line_at(text, text.index(first))}"
    description = f"{count(invisible.total(), 'invisible Unicode character')}, {place} ({kind})"
    # Unicode's tag characters mirror ASCII, so they can carry a whole instruction.
    if spelled := "".join(chr(ord(char) - _TAG_OFFSET) for char in unusual if ord(char) in _TAGS):
        description += f", which spell: {shorten(spelled, 200)}"
    return description


def _comments_in(markdown: str) -> str:
    outside_code_blocks = "".join(_FENCE.split(markdown)[::2])
    comments = _COMMENT.findall(outside_code_blocks)
    if not comments:
        return ""
    example = shorten(max(comments, key=len), 100)
    return f"{count(len(comments), 'HTML comment')}, which a web page does not show: {example}"


def _is_invisible(char: str) -> bool:
    return unicodedata.category(char) in ("Cf", "Cc") or char in _BLANK_LETTERS
