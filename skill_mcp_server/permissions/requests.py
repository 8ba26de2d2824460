"""Defines a request: a skill's wish for some rights, and what a person has said to it."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, get_args

from skill_mcp_server.core.text import visible
from skill_mcp_server.permissions.caller import LOCAL_USER
from skill_mcp_server.permissions.rights import ModelCode, Right, Variable
from skill_mcp_server.permissions.skill_tables import FILE_TOOLS, Grantee

Decision = Literal["once", "always", "deny"]
DECISIONS: tuple[Decision, ...] = get_args(Decision)


@dataclass(frozen=True, kw_only=True)
class Request:
    """Holds one question to a person. What it asks for never changes, so they allow exactly what they were shown."""

    id: str
    """Names it in a link. Knowing it grants nothing."""
    made_at: float
    caller_id: str
    caller_name: str
    sessions: tuple[str, ...]
    """The runs of the server in which it was put. A no holds for those."""
    config: Path
    """The config file of the server that asked, where `always` is saved."""
    grantees: tuple[Grantee, ...]
    """Each gets the rights. The last is the skill that needs them, and any others are those that called it."""
    rights: tuple[Right, ...]
    carried_over: tuple[Right, ...] = ()
    """Those of the rights that were allowed for the try before. A no is to the others."""
    held: tuple[Right, ...] = ()
    """What the skill already has, of the rights that are kept from a model's code."""
    reason: str
    """The server's own sentence on why it asks. Any text of a skill's or a model's stands in quotes there."""
    description: str = ""
    """What the skill says about itself."""
    decision: Decision | None = None
    is_used: bool = False
    """The call that was allowed once has been made."""
    values: dict[str, str] = field(default_factory=dict, repr=False)
    """The values of its variables, for as long as they have been typed but neither saved nor used."""

    @property
    def is_remote(self) -> bool:
        """Says whether it was made over HTTP. Every replica then honours it, and `always` is saved in the database."""
        return self.caller_id != LOCAL_USER.id

    def is_for(self, config: Path) -> bool:
        return self.is_remote or self.config == config

    @property
    def is_waiting(self) -> bool:
        return self.decision is None

    @property
    def is_for_next_call(self) -> bool:
        return self.decision == "once" and not self.is_used

    @property
    def variables_to_type(self) -> list[str]:
        names = [right.value for right in self.rights if isinstance(right, Variable) and right not in self.held]
        return [name for name in names if name not in self.values]

    def warning_on(self, right: Right) -> str:
        """Returns what a person should know before they allow one of the rights."""
        shared = [each for each in self.held if each not in self.rights]
        if right != ModelCode() or not shared:
            return right.warning
        warnings = dict.fromkeys(each.warning for each in shared if each.warning)
        return " ".join([f"That code may then {' and '.join(map(in_words, shared))}.", *warnings])

    @property
    def asker(self) -> str:
        """Returns who asks, as the subject of a sentence."""
        *calling, grantee = self.grantees
        if grantee == FILE_TOOLS:
            return "The AI model"
        subject = f"The skill {quoted(grantee.id)}"
        if calling:
            subject += f", together with {' and '.join(quoted(each.id) for each in calling)}, which called it,"
        return subject


def quoted(text: str) -> str:
    """Returns someone else's text, whole, on one line and in quotes that it cannot close."""
    return '"' + visible(text).replace('"', "'") + '"'


def in_words(right: Right) -> str:
    return f"{right.action} {quoted(right.value)}" if right.value else right.action
