"""A mapping as its author meant it, also where it is not quite YAML.

There are two rules. Prose without quotes runs to the end of its field, whatever symbols it holds. And when the
whole does not parse, each field is parsed on its own, so that one mistake costs no other field.
"""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from skill_mcp_server.core.errors import FormatError
from skill_mcp_server.formats.yaml_values import Bare, Budget, Fields, YamlSyntaxError, parse

_PROSE_KEYS = ("description", "prompt")
_KEY = re.compile(r"""["']?([^\W\d][\w.-]{0,80})["']?[ \t]{0,20}[:：](?!//)\s*(.*)""")
_BLOCK_HEADER = re.compile(r"[|>][-+0-9]{0,2}(\s+#.*)?")
# Unlike the # in "fixes #12" or "use # for headings", one that is set off like this starts a comment.
_SET_OFF_COMMENT = re.compile(r"(?<=\s\s)#\s.*|(?<=\t)#.*")
_CONTROL_CODES = re.compile(r"\x1b\[[\d;]{0,20}m|[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_CLOSERS = {'"': '"', "'": "'", "[": "]", "{": "}"}


class Recovery(NamedTuple):
    fields: Fields
    error: FormatError | None = None
    """Why the text is not YAML, if it is not."""
    doubtful: bool = False
    """Whether something other than prose had to be taken as text, or left out."""


class _Field(NamedTuple):
    key: str
    line: int
    head: str
    rest: list[str]


def read_mapping(text: str, *, first_line: int = 1) -> Recovery:
    error: FormatError
    lines = text.split("\n")
    try:
        value = parse(text, first_line=first_line)
    except YamlSyntaxError as syntax_error:
        error = syntax_error
    else:
        if value is None:
            return Recovery(Fields())
        if isinstance(value, Fields):
            _restore_prose(value, lines, first_line)
            return Recovery(value)
        error = FormatError("This is not a list of fields.", fix="Write each as `key: value`.", line=first_line)
    reader = _FieldReader()
    fields = reader.read([_spaces_for_indent(_CONTROL_CODES.sub("", line)) for line in lines], first_line, depth=1)
    return Recovery(fields, error, reader.doubtful)


def _restore_prose(fields: Fields, lines: list[str], first_line: int) -> None:
    """Undoes what YAML does to unquoted prose: cutting it at ` #`, or taking it for a list or a tag."""
    if all(_is_whole(value, lines) for key, value in fields.items() if key.lower() in _PROSE_KEYS):
        return
    for field in _split(lines, first_line):
        if field.key.lower() in _PROSE_KEYS and fields.lines.get(field.key) == field.line:
            value, text = fields[field.key], _as_prose(field)
            if isinstance(value, Bare) and not text.startswith(("&", "*", "!!")):
                fields[field.key] = Bare(text)
            elif not isinstance(value, str) and not text.startswith("*"):
                fields[field.key] = text


def _is_whole(value: Any, lines: list[str]) -> bool:
    """A shortcut for most files: the text is in quotes, or nothing in the file could be a comment or a tag."""
    return type(value) is str or (isinstance(value, Bare) and not any("#" in line or "!" in line for line in lines))


def _spaces_for_indent(line: str) -> str:
    content = line.lstrip(" \t\xa0\u3000")
    return line[: len(line) - len(content)].replace("\xa0", " ").replace("\u3000", "  ").expandtabs(4) + content


def _split(lines: list[str], first_line: int) -> Iterator[_Field]:
    """The fields at the indentation of the first one, each with the lines that follow it."""
    current: _Field | None = None
    indent = 0
    for number, line in enumerate(lines, first_line):
        content = line.lstrip(" ")
        depth = len(line) - len(content)
        if (current is None or depth <= indent) and (match := _KEY.fullmatch(content)):
            if current:
                yield current
            current, indent = _Field(match[1], number, match[2].strip(), []), depth
        elif current and line.rstrip() not in ("---", "..."):
            current.rest.append(line)
    if current:
        yield current


def _as_prose(field: _Field) -> str:
    lines = [line.strip() for line in field.rest if not line.startswith("#")]
    while lines and (not lines[-1] or lines[-1].startswith("# ")):
        lines.pop()
    if _BLOCK_HEADER.fullmatch(field.head):
        if field.head.startswith("|"):
            return "\n".join(lines).strip()
    else:
        lines.insert(0, _SET_OFF_COMMENT.sub("", field.head).strip())
    paragraphs = re.split(r"\n{2,}", "\n".join(lines).strip())
    return "\n".join(paragraph.replace("\n", " ") for paragraph in paragraphs)


class _FieldReader:
    def __init__(self) -> None:
        self.doubtful = False
        self._budget = Budget()

    def read(self, lines: list[str], first_line: int, *, depth: int) -> Fields:
        fields = Fields()
        for field in _split(lines, first_line):
            self._budget.spend(1, depth, field.line)
            fields.put(field.key, self._value(field, depth), field.line)
        return fields

    def _value(self, field: _Field, depth: int) -> Any:
        is_prose = field.key.lower() in _PROSE_KEYS
        spent = self._budget.nodes
        try:
            value = parse("\n".join([f"key: {field.head}", *field.rest]), first_line=field.line, budget=self._budget)
        except YamlSyntaxError:
            self._budget.nodes = spent
        else:
            if len(value) == 1 and not (is_prose and type(value["key"]) is not str):
                return value["key"]
        first_child = next((line.strip() for line in field.rest if line.strip()[:1] not in ("", "#")), "")
        if not is_prose and not field.head and _KEY.fullmatch(first_child):
            return self.read(field.rest, field.line + 1, depth=depth + 1)

        text = _as_prose(field)
        closer = _CLOSERS.get(text[:1])
        unclosed = closer is not None and closer not in text[1:]
        self.doubtful |= unclosed or not (is_prose or field.key.lower() == "name") or _lost_indent(field)
        if unclosed and not is_prose:
            return None
        if closer in ("'", '"') and (unclosed or text.endswith(closer)):
            return text[1:].removesuffix(closer)
        return text


def _lost_indent(field: _Field) -> bool:
    """Whether a block has lines at the margin, so that nobody can tell where it ends."""
    return bool(_BLOCK_HEADER.fullmatch(field.head)) and any(line[:1] not in ("", " ", "#") for line in field.rest)
