"""Names what a skill asks of other hosts and this server does not carry out. Each finding is only a note."""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from skill_mcp_server.core.errors import FormatError
from skill_mcp_server.core.skill import Problem, Skill
from skill_mcp_server.core.text import count, line_at
from skill_mcp_server.formats.codex import read_codex_file
from skill_mcp_server.formats.document import Document
from skill_mcp_server.formats.fields import as_text, typed
from skill_mcp_server.formats.header import Header
from skill_mcp_server.formats.reader import codex_file

# For each field, what happens here instead.
_FIELDS = {
    "hooks": "They never run, so do not rely on them to check or block anything.",
    "allowed-tools": "The host asks for permission as usual, and code has only the rights that were granted.",
    "disallowed-tools": "The host's model keeps all its tools.",
    "model": "The host's model follows the skill, or that of --model if the skill is delegated.",
    "effort": "The host sets how hard its model thinks.",
    "agent": "A delegated skill always gets the same kind of sub-agent.",
    "paths": "The skill is offered whichever files are being worked on.",
    "shell": "No command in the text is run when the skill is loaded.",
}
_PLUGIN_FILES = {
    "hooks/hooks.json": ("The plugin's hooks are not carried out.", _FIELDS["hooks"]),
    ".mcp.json": ("The plugin's MCP servers are not started.", "Add them to the host, or to the --upstream file."),
}
_COMMAND = re.compile(r"(?<!\S)!`[^`\n]+`|^[ \t]*```![ \t]*$", re.MULTILINE)


def unsupported_features(skill: Skill, document: Document, *, plugin_root: Path) -> Iterator[Problem]:
    yield from _in_header(skill, document)
    yield from _in_body(skill, document)
    yield from _in_codex_file(skill)
    for name, (message, fix) in _PLUGIN_FILES.items():
        if (plugin_root / name).is_file():
            yield _note(str(plugin_root / name), 1, message, fix)


def _in_header(skill: Skill, document: Document) -> Iterator[Problem]:
    header = Header(skill.path, document.fields)
    for key, instead in _FIELDS.items():
        value = header.fields.get(key)
        if typed(value) and as_text(value) != "inherit":
            yield _note(skill.path, header.fields.line_of(key), f"This server does not carry out `{key}`.", instead)
    for section in header.host_sections():
        line = header.fields.line_of("metadata")
        if section.get("os"):
            message = "This server does not carry out OpenClaw's `os`."
            yield _note(skill.path, line, message, "The skill is offered on every system.")
        if section.get("install"):
            message = "Of OpenClaw's `install`, this server carries out only the steps for Python and Node packages."
            yield _note(skill.path, line, message, "Common programs arrive when called. Install any other yourself.")


def _in_body(skill: Skill, document: Document) -> Iterator[Problem]:
    body = document.content.body

    def note_at(position: int, message: str, fix: str) -> Problem:
        return _note(skill.path, document.body_line + line_at(body, position) - 1, message, fix)

    if commands := list(_COMMAND.finditer(body)):
        message = (
            f"This server does not run the {count(len(commands), 'command')} marked with `!` when it loads the text."
        )
        yield note_at(commands[0].start(), message, "Tell the model to run what it needs.")
    if (position := body.find("${user_config.")) >= 0:
        yield note_at(position, "This server does not fill in ${user_config.KEY}.", "Tell the model to ask for it.")
    if (position := body.find("${CLAUDE_EFFORT}")) >= 0:
        yield note_at(position, "This server cannot know ${CLAUDE_EFFORT}.", "It always becomes `high`.")


def _in_codex_file(skill: Skill) -> Iterator[Problem]:
    path = codex_file(skill.path)
    if path is None:
        return
    with suppress(FormatError):  # Reading the skill has reported it.
        fields = read_codex_file(path)
        if fields.get("dependencies"):
            message = "The MCP servers that the skill depends on are not started."
            yield _note(
                path, fields.line_of("dependencies"), message, "Add them to the host, or to the --upstream file."
            )


def _note(path: str, line: int, message: str, fix: str) -> Problem:
    return Problem(path, line=line, level="note", message=message, fix=fix)
