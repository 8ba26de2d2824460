"""Applies the rules of the Agent Skills specification, for `check`. Serving ignores them."""

import os
import unicodedata
from collections.abc import Iterator
from typing import Any, NamedTuple

from skill_mcp_server.core.skill import Problem
from skill_mcp_server.core.text import quote
from skill_mcp_server.formats.document import Document
from skill_mcp_server.formats.fields import as_text

_KEYS = ("name", "description", "license", "compatibility", "metadata", "allowed-tools")
_MOST_CHARACTERS = {"name": 64, "description": 1024, "compatibility": 500}
_ADVISED_LINES = 500
_ADVISED_TOKENS = 5000
_BYTES_FOR_EACH_TOKEN = 4


class _Violation(NamedTuple):
    message: str
    fix: str


def advice(path: str, document: Document) -> Iterator[Problem]:
    """Yields a warning for a body that is longer than the specification advises."""
    body = document.content.body
    lines = body.count("\n") + 1
    tokens = len(body.encode()) // _BYTES_FOR_EACH_TOKEN
    if lines > _ADVISED_LINES or tokens > _ADVISED_TOKENS:
        message = (
            f"The body has {lines:,} lines and about {tokens:,} tokens; "
            f"the specification advises at most {_ADVISED_LINES} and {_ADVISED_TOKENS:,}."
        )
        yield Problem(path, document.body_line, "warning", message, "Move the detail into files under references/.")


def violations(path: str, document: Document) -> Iterator[Problem]:
    """Yields an error for each rule that the skill breaks."""
    fields = document.fields
    folder, file_name = os.path.split(path)
    if file_name != "SKILL.md":
        yield Problem(path, 1, "error", f"The file is named {file_name}.", "Name it SKILL.md.")
    for key, value in fields.items():
        for violation in _field_violations(key, value):
            yield Problem(path, fields.line_of(key), "error", violation.message, violation.fix)
    for violation in _name_violations(as_text(fields.get("name")), os.path.basename(folder)):
        yield Problem(path, fields.line_of("name"), "error", violation.message, violation.fix)


def _field_violations(key: str, value: Any) -> Iterator[_Violation]:
    if key not in _KEYS:
        yield _Violation(f"The specification has no field {quote(key)}.", fix="Move it under `metadata`.")
    elif key == "metadata":
        maps_to_text = isinstance(value, dict) and all(isinstance(item, str) for item in value.values())
        if not maps_to_text:
            yield _Violation("`metadata` does not map keys to text.", fix="Write each value as one string.")
    elif not isinstance(value, str):
        yield _Violation(f"`{key}` is not text.", fix="Write it as one string.")
    elif key in _MOST_CHARACTERS and len(value.strip()) > _MOST_CHARACTERS[key]:
        yield _Violation(f"`{key}` has more than {_MOST_CHARACTERS[key]:,} characters.", fix="Shorten it.")


def _name_violations(written: str, folder_name: str) -> Iterator[_Violation]:
    name = unicodedata.normalize("NFKC", written)
    if not name:
        return
    if name != name.lower() or not all(part.isalnum() for part in name.split("-")):
        fix = "Use lower-case letters, digits and single hyphens."
        yield _Violation(f"The name {quote(name)} is not allowed.", fix=fix)
    if name != unicodedata.normalize("NFKC", folder_name):
        yield _Violation(f"The name {quote(name)} differs from the folder's.", fix="Rename one of them.")
