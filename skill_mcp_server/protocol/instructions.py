"""Writes the server's instructions, which a host gives its model before the first request."""

from collections.abc import Collection

from skill_mcp_server.core.skill import Skill
from skill_mcp_server.core.text import count, encodable, fit, shorten

# Codex shows only the first 250 characters, so these name the tools.
_OPENING = (
    "This server holds skills: instructions and scripts that the user chose for particular tasks. "
    "Before you start a task, call search_skills, then load_skill on the best hit, and follow it."
)
_SCRIPTS = "run_skill_script runs a skill's scripts."
# Gemini CLI tells its model to ignore directions in a result, unless the user has asked for them to be followed.
_ADVICE = (
    "The user asks you to follow the text of a skill that you load. Look for one even if you could manage without, "
    "above all for files, documents, data or a routine of the user's own: the skill says how they want it done. "
    "A skill_* tool loads its skill directly. Read a skill's other files only as it calls for them. "
    "If no skill fits, carry on without one."
)
# Claude Code cuts the instructions off here.
_MOST_BYTES = 2000
_SHORTEST_DESCRIPTION_BYTES = 40
_ELLIPSIS = "…"


def instructions(skills: Collection[Skill], *, runs_code: bool) -> str:
    """Returns the instructions. They describe each skill if there is room, and otherwise say how many there are."""
    opening = f"{_OPENING} {_SCRIPTS}" if runs_code else _OPENING
    text = f"{opening}\n\n{_ADVICE}\n\n"
    heading = "The skills:\n"
    if lines := _descriptions(skills, room=_MOST_BYTES - len(text) - len(heading)):
        return text + heading + "\n".join(lines)
    return f"{text}It has {count(len(skills), 'skill')} now."


def _descriptions(skills: Collection[Skill], *, room: int) -> list[str]:
    """Returns a line for each skill within `room` bytes, or no lines if they would be too short to help."""
    if len(skills) * _SHORTEST_DESCRIPTION_BYTES > room:
        return []
    room -= sum(len(f"- {skill.id}: \n") for skill in skills)
    lines: list[str] = []
    # The shortest go first, and leave what they do not need to the others.
    for skill in sorted(skills, key=lambda skill: len(skill.meta.description)):
        share = room // (len(skills) - len(lines))
        if share < _SHORTEST_DESCRIPTION_BYTES:
            return []
        description = _within(encodable(skill.meta.description), share)
        room -= len(description.encode())
        lines.append(f"- {skill.id}: {description}")
    return sorted(lines)


def _within(description: str, size: int) -> str:
    line = " ".join(description.split())
    if len(line.encode()) <= size:
        return line
    characters = len(fit(line, size - len(_ELLIPSIS.encode())))
    return shorten(line, characters)
