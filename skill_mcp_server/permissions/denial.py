"""Says, as a value, that a call lacked rights. A face decides how to put that to a person."""

from collections.abc import Callable
from dataclasses import dataclass

from skill_mcp_server.config.commands import one_after_another, own_command, shell_line
from skill_mcp_server.config.settings import Settings, default_config
from skill_mcp_server.core.errors import Error
from skill_mcp_server.core.skill import Skill
from skill_mcp_server.permissions.rights import Right, WriteFolder


@dataclass(frozen=True, kw_only=True)
class Denial:
    """Names the rights that would let a call succeed, and who needs them."""

    skills: tuple[Skill, ...]
    """Each needs the rights: a nested call gets only what all that led to it hold. Empty if no skill is involved."""
    missing: tuple[Right, ...]
    evidence: str
    """What was refused, in whole sentences."""
    alternative: str = ""
    """What the user could do instead, in words that complete "Ask the user to"."""
    foreseen: bool = False
    """Nothing has failed yet: the skill's text only suggests that it will need them."""


class DeniedError(Error):
    """Stops a call that lacks a right."""

    def __init__(self, denial: Denial) -> None:
        super().__init__(denial.evidence)
        self.denial = denial


Explain = Callable[[Denial], str]
"""Puts a denial into words for a model."""


def with_command(settings: Settings, denial: Denial) -> str:
    """Returns the evidence, and the command with which the user grants what is missing."""
    if denial.skills:
        verb, command = "run", _grant_commands(settings, denial)
    else:
        verb, command = "start the server with", _server_flags(denial)

    if denial.alternative:
        advice = f"Ask the user to {denial.alternative}, or to {verb}"
    elif denial.foreseen:
        advice = "If the task needs that, the user runs"
    else:
        advice = "The user can allow that with"
    return f"{denial.evidence} {advice}: {command}"


def _grant_commands(settings: Settings, denial: Denial) -> str:
    flags = []
    for right in denial.missing:
        flags.append(right.flag)
        if right.value:
            flags.append(right.value)

    commands = []
    for skill in denial.skills:
        words = [*own_command(), "grant", skill.id, *flags, "--skills", str(skill.source)]
        if settings.config != default_config():
            words += ["--config", str(settings.config)]
        commands.append(shell_line(words))
    return one_after_another(list(dict.fromkeys(commands)))


def _server_flags(denial: Denial) -> str:
    """Only the workspace tools work without a skill, and all that they can lack is a folder."""
    words = []
    for right in denial.missing:
        words += ["--allow-write" if isinstance(right, WriteFolder) else "--allow-read", right.value]
    return shell_line(words)
