"""Makes text safe and short enough to show."""

import json
import re

_LONGEST_QUOTE = 200
_LONGEST_WORD = 30
_CREDENTIALS = re.compile(r"(?<!ssh)://[^/\s]*@|://[^/\s:]*+:[^/\s]*@")
_FENCE = re.compile(r"\s*+(`{3,}+)(?:(?:ya?ml|jsonc?|toml)[ \t]*\n|(?:markdown|md)?[ \t]*\n(?=---|\{|[\w-]+ ?[:=]))")
_UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]")


def unfenced(text: str) -> str:
    """Returns a file that was pasted from a chat without its code fence. Line numbers stay the same."""
    opening = _FENCE.match(text)
    if not opening:
        return text
    backticks, inner = opening[1], text[opening.end() :].rstrip()
    if not inner.endswith(f"\n{backticks}"):
        return text
    return "\n" * opening[0].count("\n") + inner.removesuffix(backticks)


def shorten(text: str, limit: int) -> str:
    """Returns `text` on one line, cut at a word if it has more than `limit` characters."""
    line = " ".join(text.split())
    if len(line) <= limit:
        return line
    cut = line[: limit - 1]
    if " " in cut[-_LONGEST_WORD:]:
        cut = cut.rpartition(" ")[0]
    return cut + "…"


def quote(text: str) -> str:
    """Returns someone's text in quotes, safe and short enough to stand in a message."""
    if len(text) > _LONGEST_QUOTE:
        text = text[:_LONGEST_QUOTE] + "…"
    return json.dumps(text, ensure_ascii=False)


def printable(text: str) -> str:
    """Escapes whatever could start a new log line or steer a terminal."""
    return _UNPRINTABLE.sub(lambda match: match[0].encode("unicode_escape").decode(), encodable(text))


def visible(text: str) -> str:
    """Escapes each character that shows as nothing or reorders others, so that a person sees all that is there."""
    return "".join(char if char.isprintable() else char.encode("unicode_escape").decode() for char in text)


def without_credentials(text: str) -> str:
    """Removes the user and password of any URL in `text`. An ssh login name stays: it is no secret, and is needed."""
    return _CREDENTIALS.sub("://", text)


def encodable(text: str) -> str:
    """Replaces lone surrogates, which file names and JSON escapes can hold but UTF-8 cannot."""
    return text if text.isascii() else text.encode(errors="replace").decode()


def fit(text: str, size: int, *, keep_end: bool = False) -> str:
    """Returns as much of the start of `text`, or of its end, as fits in `size` bytes of UTF-8."""
    if size <= 0:
        return ""
    part = slice(-size, None) if keep_end else slice(size)
    # Cutting the characters first saves encoding all of a long text.
    return text[part].encode(errors="replace")[part].decode(errors="ignore")


def line_at(text: str, position: int) -> int:
    return text.count("\n", 0, position) + 1


def count(number: int, noun: str) -> str:
    """Returns, for example, "1 skill" or "1,200 skills"."""
    return f"1 {noun}" if number == 1 else f"{number:,} {noun}s"
