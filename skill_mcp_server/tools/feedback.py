"""Defines `report_skill_outcome`, by which a model says how a skill did."""

from collections.abc import Callable
from dataclasses import dataclass

from anyio.to_thread import run_sync

from skill_mcp_server.core.errors import Error
from skill_mcp_server.core.text import encodable
from skill_mcp_server.permissions.caller import Caller
from skill_mcp_server.permissions.masking import Mask
from skill_mcp_server.results.result import Result
from skill_mcp_server.router.call import Call, Effect, Tool
from skill_mcp_server.router.schemas import SKILL, field, takes
from skill_mcp_server.state.database.connection import DatabaseError
from skill_mcp_server.state.usage import Usage

_NOTE_CHARS = 500


@dataclass(frozen=True, kw_only=True)
class FeedbackTools:
    """Records outcomes, and the notes that come back when the skill is next loaded."""

    usage: Usage
    mask_for: Callable[[Caller], Mask]

    def tools(self) -> list[Tool]:
        outcome = field("string", "corrected: it needed mending.", enum=["worked", "corrected", "failed"])
        return [
            Tool(
                name="report_skill_outcome",
                description="After a task with a skill, say how it went. "
                "A note comes back to you when the skill is next loaded.",
                schema=takes(
                    {"skill": SKILL, "outcome": outcome},
                    note=field("string", "A short lesson for next time, with nothing private in it."),
                ),
                handler=lambda call: run_sync(self._report, call),
                effect=Effect.KEEPS_RECORDS,
            )
        ]

    def _report(self, call: Call) -> Result:
        skill = call.skill()
        note = encodable(" ".join(call.arguments.get("note", "").split()))
        if len(note) > _NOTE_CHARS:
            raise Error(f"The note has {len(note)} characters, over the limit of {_NOTE_CHARS}. Shorten it.")
        note = self.mask_for(call.caller)(note)
        try:
            self.usage.report(skill, caller=call.caller.id, outcome=call.arguments["outcome"], note=note)
        except DatabaseError as error:
            cause = error.for_a_caller if call.caller.remote else error
            return Result(f"Not saved, which does not affect the task. {cause}")
        if call.arguments["outcome"] == "corrected":
            return Result(f"Saved. To mend the skill itself, write the file and call save_skill with skill={skill.id}.")
        return Result("Saved.")
