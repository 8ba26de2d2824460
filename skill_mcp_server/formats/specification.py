"""The rules of the Agent Skills specification. Serving ignores them; `check` applies them."""

import os
import unicodedata
from collections.abc import Iterator

from skill_mcp_server.core.skill import Problem
from skill_mcp_server.core.text import quote
from skill_mcp_server.formats.document import Document
from skill_mcp_server.formats.yaml_values import as_text

_KEYS = ("name", "description", "license", "compatibility", "metadata", "allowed-tools")
_LONGEST = {"name": 64, "description": 1024, "compatibility": 500}
_ADVISED_LINES = 500
_ADVISED_TOKENS = 5000
_BYTES_FOR_EACH_TOKEN = 4


def advice(path: str, document: Document) -> Iterator[Problem]:
    body = document.content.body
    lines, tokens = body.count("\n") + 1, len(body.encode()) // _BYTES_FOR_EACH_TOKEN
    if lines > _ADVISED_LINES or tokens > _ADVISED_TOKENS:
        message = (
            f"The body has {lines:,} lines and about {tokens:,} tokens; "
            f"the specification advises at most {_ADVISED_LINES} and {_ADVISED_TOKENS:,}."
        )
        yield Problem(path, document.body_line, "warning", message, "Move the detail into files under references/.")


def violations(path: str, document: Document) -> Iterator[Problem]:
    for key, message, fix in _violations(path, document):
        yield Problem(path, document.fields.line_of(key), "error", message, fix)


def _violations(path: str, document: Document) -> Iterator[tuple[str, str, str]]:
    fields = document.fields
    folder, file = os.path.split(path)
    if file != "SKILL.md":
        yield "", f"The file is named {file}.", "Name it SKILL.md."
    for key, value in fields.items():
        if key not in _KEYS:
            yield key, f"The specification has no field {quote(key)}.", "Move it under `metadata`."
        elif key == "metadata":
            if not isinstance(value, dict) or not all(isinstance(item, str) for item in value.values()):
                yield key, "`metadata` does not map keys to text.", "Write each value as one string."
        elif not isinstance(value, str):
            yield key, f"`{key}` is not text.", "Write it as one string."
        elif len(value.strip()) > _LONGEST.get(key, len(value)):
            yield key, f"`{key}` has more than {_LONGEST[key]:,} characters.", "Shorten it."
    if name := unicodedata.normalize("NFKC", as_text(fields.get("name"))):
        if name != name.lower() or not all(part.isalnum() for part in name.split("-")):
            yield (
                "name",
                f"The name {quote(name)} is not allowed.",
                "Use lower-case letters, digits and single hyphens.",
            )
        if name != unicodedata.normalize("NFKC", os.path.basename(folder)):
            yield "name", f"The name {quote(name)} differs from the folder's.", "Rename one of them."
