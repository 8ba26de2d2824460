"""Says, as a value, that a call lacked rights. A face decides how to put that to a person."""

from collections.abc import Callable
from dataclasses import dataclass

from skill_mcp_server.config.commands import one_after_another, own_command, shell_line
from skill_mcp_server.config.settings import Settings, default_config
from skill_mcp_server.core.errors import Error
from skill_mcp_server.core.skill import Skill
from skill_mcp_server.permissions.requests import Request
from skill_mcp_server.permissions.rights import Right, Unsandboxed, WriteFolder
from skill_mcp_server.permissions.skill_tables import FILE_TOOLS, Grantee


@dataclass(frozen=True, kw_only=True)
class Denial:
    """Names the rights that would let a call succeed, and who needs them."""

    skills: tuple[Skill, ...]
    """Each needs the rights: a nested call gets only what all that led to it hold. Empty if no skill is involved."""
    missing: tuple[Right, ...]
    evidence: str
    """What was refused, in whole sentences."""
    reason: str = ""
    """Why a person is asked, in a sentence for them. Without one, nobody is asked."""
    alternative: str = ""
    """What the user could do instead, in words that complete "Ask the user to"."""
    foreseen: bool = False
    """Nothing has failed yet: the skill's text only suggests that it will need them."""
    request: Request | None = None
    """The request that was made of it, or an earlier one for the same rights."""

    @property
    def grantees(self) -> tuple[Grantee, ...]:
        return tuple(dict.fromkeys(map(Grantee.of, self.skills))) or (FILE_TOOLS,)


class DeniedError(Error):
    """Stops a call that lacks a right."""

    def __init__(self, denial: Denial) -> None:
        super().__init__(denial.evidence)
        self.denial = denial


Explain = Callable[[Denial], str]
"""Puts a denial into words for a model."""


def with_command(settings: Settings, denial: Denial) -> str:
    """Returns the evidence, and the command with which the user grants what is missing."""
    if settings.http:  # The command names the server's own paths, and is of no use to a caller.
        return f"{denial.evidence} Only the server's operator can allow that."
    if denial.skills:
        verb, command = "run", grant_command(settings, denial)
    else:
        verb, command = "start the server with", _server_flags(denial)

    if denial.alternative:
        advice = f"Ask the user to {denial.alternative}, or to {verb}"
    elif denial.foreseen:
        advice = "If the task needs that, the user runs"
    else:
        advice = "The user can allow that with"
    return f"{denial.evidence} {advice}: {command}"


def grant_command(settings: Settings, denial: Denial) -> str:
    """Returns the command line that grants what is missing, for good."""
    flags = []
    for right in denial.missing:
        flags.append(right.flag)
        if right.value:
            flags.append(right.value)

    if settings.config != default_config():
        flags += ["--config", str(settings.config)]
    if Unsandboxed() in denial.missing and settings.sandbox != "auto":
        flags += ["--sandbox", settings.sandbox]
    if not denial.skills:
        return shell_line([*own_command(), "grant", FILE_TOOLS.id, *flags])

    commands = []
    for skill in denial.skills:
        sources = ["--skills", str(skill.source)]
        if skill.source.is_library:
            sources += ["--library", skill.source.location]
        commands.append(shell_line([*own_command(), "grant", skill.id, *flags, *sources]))
    return one_after_another(list(dict.fromkeys(commands)))


def _server_flags(denial: Denial) -> str:
    """Only the workspace tools work without a skill, and all that they can lack is a folder."""
    words = []
    for right in denial.missing:
        words += ["--allow-write" if isinstance(right, WriteFolder) else "--allow-read", right.value]
    return shell_line(words)
