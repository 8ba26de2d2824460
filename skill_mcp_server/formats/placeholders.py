"""Fills in the few placeholders of a SKILL.md. Everything else in it, `{{` and `$1` included, is plain text."""

import re

from skill_mcp_server.core import limits
from skill_mcp_server.core.errors import Error

ARGUMENTS = re.compile(r"\$ARGUMENTS\b(?!\[)|\$\{ARGUMENTS\}")
SKILL_FOLDER = re.compile(r"\{baseDir\}|\$\{CLAUDE_SKILL_DIR\}|\$CLAUDE_SKILL_DIR\b")
PLUGIN_ROOT = re.compile(r"\$\{CLAUDE_PLUGIN_ROOT\}|\$CLAUDE_PLUGIN_ROOT\b")

_PLACEHOLDER = re.compile(
    rf"(?P<arguments>{ARGUMENTS.pattern})|(?P<folder>{SKILL_FOLDER.pattern})|{PLUGIN_ROOT.pattern}"
)
# Searching for plain text is many times faster than the pattern, and few bodies hold any.
_MARKERS = ("ARGUMENTS", "{baseDir}", "CLAUDE_")


def has_placeholders(body: str) -> bool:
    """Says whether `body` may hold a placeholder."""
    return any(marker in body for marker in _MARKERS)


def substitute(body: str, *, arguments: str, folder: str, plugin_root: str) -> str:
    """Replaces the placeholders in one pass, so that nothing is substituted inside what was substituted."""
    added_size = len(ARGUMENTS.findall(body)) * len(arguments)
    if added_size > limits.TEMPLATE_BYTES:
        limit = limits.size(limits.TEMPLATE_BYTES)
        raise Error(f"The task would add more than the limit of {limit}. Put the text in a file, and pass its name.")

    def replacement(match: re.Match[str]) -> str:
        if match["arguments"]:
            return arguments
        if match["folder"]:
            return folder
        return plugin_root

    return _PLACEHOLDER.sub(replacement, body)
