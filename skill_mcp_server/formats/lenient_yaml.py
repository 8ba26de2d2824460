"""Reads a mapping as its author meant it, also where it is not quite YAML.

There are two rules. Prose without quotes runs to the end of its field, whatever symbols it holds. And when the
whole does not parse, each field is parsed on its own, so that one mistake costs no other field.
"""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from skill_mcp_server.core.errors import FormatError
from skill_mcp_server.formats.fields import Fields, Unquoted, is_quoted
from skill_mcp_server.formats.yaml_values import Budget, YamlSyntaxError, parse

_PROSE_KEYS = ("description", "prompt")
_KEY_LINE = re.compile(r"""["']?(?P<key>[^\W\d][\w.-]{0,80})["']?[ \t]{0,20}[:：](?!//)\s*(?P<value>.*)""")
_BLOCK_HEADER = re.compile(r"[|>][-+0-9]{0,2}(\s+#.*)?")
# Unlike the # in "fixes #12" or "use # for headings", one that is set off like this starts a comment.
_SET_OFF_COMMENT = re.compile(r"(?<=\s\s)#\s.*|(?<=\t)#.*")
_CONTROL_CODES = re.compile(r"\x1b\[[\d;]{0,20}m|[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_CLOSERS = {'"': '"', "'": "'", "[": "]", "{": "}"}


class Recovery(NamedTuple):
    """Holds the fields that could be read, and says how far they can be trusted."""

    fields: Fields
    error: FormatError | None = None
    """Why the text is not YAML, if it is not."""
    doubtful: bool = False
    """Whether something other than prose had to be taken as text, or left out."""


class _RawField(NamedTuple):
    """Holds the text of one field, before it is parsed."""

    key: str
    line: int
    after_key: str
    """The rest of the key's own line."""
    lines_below: list[str]

    @property
    def is_prose(self) -> bool:
        return self.key.lower() in _PROSE_KEYS


def read_mapping(text: str, *, first_line: int = 1) -> Recovery:
    try:
        value = parse(text, first_line=first_line)
    except YamlSyntaxError as error:
        return _read_field_by_field(text, first_line, error)
    if value is None:
        return Recovery(Fields())
    if not isinstance(value, Fields):
        no_mapping = FormatError("This is not a list of fields.", fix="Write each as `key: value`.", line=first_line)
        return _read_field_by_field(text, first_line, no_mapping)
    if _may_have_lost_prose(value, text):
        _restore_prose(value, text, first_line)
    return Recovery(value)


def _read_field_by_field(text: str, first_line: int, error: FormatError) -> Recovery:
    lines = [_indent_with_spaces(_CONTROL_CODES.sub("", line)) for line in text.split("\n")]
    reader = _FieldReader()
    fields = reader.read(lines, first_line=first_line, depth=1)
    return Recovery(fields, error=error, doubtful=reader.doubtful)


def _may_have_lost_prose(fields: Fields, text: str) -> bool:
    """Spares most files a second pass: their prose is in quotes, or nothing in them could be a comment or a tag."""
    for key, value in fields.items():
        if key.lower() not in _PROSE_KEYS or is_quoted(value):
            continue
        if not isinstance(value, Unquoted) or "#" in text or "!" in text:
            return True
    return False


def _restore_prose(fields: Fields, text: str, first_line: int) -> None:
    """Undoes what YAML does to unquoted prose: cutting it at ` #`, or taking it for a list or a tag."""
    for field in _split_fields(text.split("\n"), first_line):
        if not field.is_prose or fields.lines.get(field.key) != field.line:
            continue
        parsed = fields[field.key]
        prose = _as_prose(field)
        if isinstance(parsed, Unquoted) and not prose.startswith(("&", "*", "!!")):
            fields[field.key] = Unquoted(prose)
        elif not isinstance(parsed, str) and not prose.startswith("*"):
            fields[field.key] = prose


def _indent_with_spaces(line: str) -> str:
    content = line.lstrip(" \t\xa0\u3000")
    indent = line.removesuffix(content)
    return indent.replace("\xa0", " ").replace("\u3000", "  ").expandtabs(4) + content


def _split_fields(lines: list[str], first_line: int) -> Iterator[_RawField]:
    """Yields the fields at the indentation of the first one, each with the lines that follow it."""
    current: _RawField | None = None
    current_indent = 0
    for number, line in enumerate(lines, first_line):
        content = line.lstrip(" ")
        indent = len(line) - len(content)
        key_line = None
        if current is None or indent <= current_indent:
            key_line = _KEY_LINE.fullmatch(content)
        if key_line:
            if current:
                yield current
            current = _RawField(key_line["key"], line=number, after_key=key_line["value"].strip(), lines_below=[])
            current_indent = indent
        elif current and line.rstrip() not in ("---", "..."):
            current.lines_below.append(line)
    if current:
        yield current


def _as_prose(field: _RawField) -> str:
    """Returns all of a field's text, without comments. Lines are joined, unless they form a `|` block."""
    lines = [line.strip() for line in field.lines_below if not line.startswith("#")]
    while lines and (not lines[-1] or lines[-1].startswith("# ")):
        lines.pop()
    if not _BLOCK_HEADER.fullmatch(field.after_key):
        lines.insert(0, _SET_OFF_COMMENT.sub("", field.after_key).strip())
    elif field.after_key.startswith("|"):
        return "\n".join(lines).strip()
    paragraphs = re.split(r"\n{2,}", "\n".join(lines).strip())
    return "\n".join(paragraph.replace("\n", " ") for paragraph in paragraphs)


class _FieldReader:
    """Reads each field on its own: as YAML if it can, else as nested fields, else as text."""

    def __init__(self) -> None:
        self.doubtful = False
        self._budget = Budget()

    def read(self, lines: list[str], *, first_line: int, depth: int) -> Fields:
        fields = Fields()
        for field in _split_fields(lines, first_line):
            self._budget.spend(nodes=1, depth=depth, line=field.line)
            fields.put(field.key, self._value(field, depth), field.line)
        return fields

    def _value(self, field: _RawField, depth: int) -> Any:
        parsed = self._as_yaml(field)
        if field.is_prose:
            return parsed if is_quoted(parsed) else self._as_text(field)
        if parsed is not None:
            return parsed
        if _has_nested_fields(field):
            return self.read(field.lines_below, first_line=field.line + 1, depth=depth + 1)
        return self._as_text(field)

    def _as_yaml(self, field: _RawField) -> Any:
        """Returns the field's value, or None if its text is not YAML for exactly one field."""
        text = "\n".join([f"key: {field.after_key}", *field.lines_below])
        nodes_before = self._budget.nodes
        try:
            mapping = parse(text, first_line=field.line, budget=self._budget)
        except YamlSyntaxError:
            self._budget.nodes = nodes_before
            return None
        return mapping["key"] if len(mapping) == 1 else None

    def _as_text(self, field: _RawField) -> str | None:
        text = _as_prose(field)
        closer = _CLOSERS.get(text[:1])
        is_unclosed = closer is not None and closer not in text[1:]
        is_meant_as_text = field.is_prose or field.key.lower() == "name"
        if is_unclosed or not is_meant_as_text or _has_lost_indent(field):
            self.doubtful = True
        if is_unclosed and not field.is_prose:
            return None
        if closer in ("'", '"') and (is_unclosed or text.endswith(closer)):
            return text[1:].removesuffix(closer)
        return text


def _has_nested_fields(field: _RawField) -> bool:
    if field.after_key:
        return False
    for line in field.lines_below:
        content = line.strip()
        if content and not content.startswith("#"):
            return _KEY_LINE.fullmatch(content) is not None
    return False


def _has_lost_indent(field: _RawField) -> bool:
    """Says whether a block has lines at the margin, so that nobody can tell where it ends."""
    if not _BLOCK_HEADER.fullmatch(field.after_key):
        return False
    return any(line and not line.startswith((" ", "#")) for line in field.lines_below)
