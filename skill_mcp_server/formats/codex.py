"""Reads `agents/openai.yaml`, in which a skill that was written for Codex says whether a model may start it."""

from skill_mcp_server.core.decoding import decode
from skill_mcp_server.core.errors import FormatError, reason
from skill_mcp_server.core.files import read_limited
from skill_mcp_server.core.skill import Problem
from skill_mcp_server.core.text import unfenced
from skill_mcp_server.formats.document import Document
from skill_mcp_server.formats.fields import Fields, as_switch
from skill_mcp_server.formats.header import normalize
from skill_mcp_server.formats.lenient_yaml import read_mapping

_KEY = "allow-implicit-invocation"


def with_codex_policy(document: Document, path: str) -> Document:
    """Returns `document` as the file at `path` qualifies it. A mistake in that file does not cost the skill."""
    try:
        allowed = _allows_models(read_codex_file(path))
    except FormatError as error:
        message = f"{error.message} So this file does not keep the skill from models."
        warning = Problem(path, error.line, "warning", message, error.fix)
        return document._replace(warnings=(*document.warnings, warning))
    if allowed:
        return document
    return document._replace(meta=document.meta._replace(model_invocable=False))


def read_codex_file(path: str) -> Fields:
    try:
        text, _guessed_encoding = decode(read_limited(path))
    except OSError as error:
        raise FormatError(f"The file cannot be read: {reason(error)}.", fix="Check its permissions.") from None
    return normalize(read_mapping(unfenced(text)).fields)


def _allows_models(fields: Fields) -> bool:
    written = fields.get("policy")
    policy = normalize(written) if isinstance(written, dict) else Fields()
    allowed = as_switch(policy.get(_KEY, "true"))
    if allowed is None:
        message = "`allow_implicit_invocation` is neither true nor false."
        raise FormatError(message, fix="Write one of the two.", line=policy.line_of(_KEY))
    return allowed
