"""Has a model carry a skill out, so that the caller's context receives only the result."""

import copy
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import anyio
from anyio.to_thread import run_sync

from skill_mcp_server.agents.conversation import Conversation, tool_result
from skill_mcp_server.core import limits
from skill_mcp_server.core.errors import Error
from skill_mcp_server.core.skill import Json, Skill
from skill_mcp_server.core.text import count
from skill_mcp_server.hooks.dispatch import Hooks
from skill_mcp_server.hooks.events import ModelChoice, ModelInput, ModelOutput
from skill_mcp_server.llm.model import Model, ModelError, Turn
from skill_mcp_server.results.page_size import PageSize
from skill_mcp_server.results.result import Result, merged_denials, merged_files
from skill_mcp_server.router.call import Call
from skill_mcp_server.router.presentation import present
from skill_mcp_server.router.schema_profiles import adapted
from skill_mcp_server.state.transcripts import Transcripts

# Compacting spoils the prompt cache, so it is done seldom and thoroughly.
COMPACT_ABOVE_TOKENS = 50_000
_MESSAGES_KEPT_WHOLE = 4
_CUT_OFF = "Your message was cut off at the length limit. Go on from exactly where it stopped."
_CALL_CUT_OFF = "Your tool call was cut off at the length limit, and nothing was run. Do it in smaller pieces."
_FAILURES_BY_STOP_REASON = {
    "refusal": "The model refused the task.",
    "model_context_window_exceeded": "The model's context is full. Give it a smaller task.",
}


@dataclass(frozen=True, kw_only=True)
class AgentTool:
    """Describes a tool as the sub-agent sees it, and says which of the server's tools stands behind it."""

    description: str
    schema: Json
    target: str
    make_arguments: Callable[[Json], Json] = dict
    """Turns what the sub-agent gave into the arguments of `target`."""


@dataclass(frozen=True, kw_only=True)
class Assignment:
    """Holds all that a sub-agent is given."""

    skill: Skill
    task: str
    system: str = ""
    tools: Mapping[str, AgentTool] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class Delegator:
    """Starts a sub-agent for each assignment."""

    model_id: str
    model: Model
    hooks: Hooks
    transcripts: Transcripts

    async def run(self, call: Call, assignment: Assignment) -> Result:
        choice = ModelChoice(
            skill=assignment.skill.id, model=self.model_id, task=assignment.task, caller=call.caller.id
        )
        choice = await self.hooks.modify("before_model_resolve", choice)
        return await _SubAgent(self, call, assignment, model_id=choice.model).run()


class _ToolUse(NamedTuple):
    name: str
    result: Result


class _SubAgent:
    def __init__(self, delegator: Delegator, call: Call, assignment: Assignment, *, model_id: str) -> None:
        self._delegator = delegator
        self._call = call
        self._assignment = assignment
        self._skill = assignment.skill
        self._model_id = model_id
        self._tool_definitions = [
            {"name": name, "description": tool.description, "input_schema": adapted(tool.schema, "anthropic")}
            for name, tool in assignment.tools.items()
        ]
        self._conversation = Conversation(assignment.task)
        self._turns: list[Turn] = []
        self._uses: list[_ToolUse] = []
        self._answer = ""

    async def run(self) -> Result:
        failure: str | None = "It was cancelled."
        tokens_before = self._call.spent.tokens
        try:
            await self._take_turns()
            failure = None
        except Error as error:
            failure = str(error)
            if isinstance(error, ModelError):
                self._answer += error.partial_text
        finally:
            with anyio.CancelScope(shield=True):
                transcript = await run_sync(self._save_transcript, failure)
        self._call.progress.done.pop(self._skill.id, None)

        notes = [self._describe_usage(tokens_in_all=self._call.spent.tokens - tokens_before)]
        if transcript and not self._call.caller.remote:
            notes.append(f"Transcript: {transcript}")
        if failure is None:
            text = self._answer or "The model finished without a word."
        else:
            text = self._describe_failure(failure)
        files = merged_files(use.result for use in self._uses)
        denials = merged_denials(use.result for use in self._uses)
        return Result(text, ok=failure is None, files=files, notes=tuple(notes), denials=denials)

    async def _take_turns(self) -> None:
        for _ in range(limits.DELEGATION_TURNS):
            if self._call.spent.tokens >= limits.DELEGATION_TOKENS:
                raise Error(f"Its budget of {limits.DELEGATION_TOKENS:,} tokens is spent. Give it a smaller task.")
            is_done = await self._act_on(await self._next_turn())
            if is_done:
                return
        raise Error(f"Its budget of {limits.DELEGATION_TURNS} turns is spent. Give it a smaller task.")

    async def _act_on(self, turn: Turn) -> bool:
        """Answers the model's turn, and says whether the work is done."""
        conversation, reason = self._conversation, turn.stop_reason
        tool_calls = [block for block in turn.content if block["type"] == "tool_use"]
        # Some compatible servers say `end_turn` after a tool call.
        if tool_calls and reason in ("tool_use", "end_turn"):
            self._answer = ""
            conversation.add("assistant", turn.content)
            conversation.add("user", await self._use_tools(tool_calls))
            if turn.input_tokens > COMPACT_ABOVE_TOKENS:
                conversation.compact(keep=_MESSAGES_KEPT_WHOLE)
            return False
        if reason == "model_context_window_exceeded" and conversation.compact(keep=0):
            return False

        # A tool call that ended for any other reason may be incomplete, so it is dropped.
        kept = [block for block in turn.content if block["type"] != "tool_use"]
        if reason == "max_tokens":
            # Thinking that was cut off has no signature, and the API does not take it back.
            kept = [block for block in kept if block["type"] == "text"]
        conversation.add("assistant", kept)
        if not tool_calls:
            self._answer += turn.text
        match reason:
            case "end_turn" | "stop_sequence":
                return True
            case "pause_turn":
                return False
            case "max_tokens":
                conversation.say(_CALL_CUT_OFF if tool_calls else _CUT_OFF)
                return False
            case _:
                raise Error(_FAILURES_BY_STOP_REASON.get(reason, f"The model stopped with the reason {reason}."))

    async def _next_turn(self) -> Turn:
        try:
            turn = await self._ask_model()
        except ModelError as error:
            may_fit_now = error.too_long and self._conversation.compact(keep=0)
            if not may_fit_now:
                raise
            turn = await self._ask_model()
        self._turns.append(turn)
        self._call.spent.tokens += turn.input_tokens + turn.output_tokens
        self._delegator.hooks.observe(
            "llm_output",
            lambda: ModelOutput(
                skill=self._skill.id,
                model=self._model_id,
                text=turn.text,
                stop_reason=turn.stop_reason,
                input_tokens=turn.input_tokens,
                output_tokens=turn.output_tokens,
            ),
        )
        return turn

    async def _ask_model(self) -> Turn:
        system, messages = self._assignment.system, self._conversation.messages
        status = f"{self._skill.id}, turn {len(self._turns) + 1}"
        self._call.progress.report(status)
        self._delegator.hooks.observe(
            "llm_input",
            lambda: ModelInput(
                skill=self._skill.id, model=self._model_id, system=system, messages=copy.deepcopy(messages)
            ),
        )
        return await self._delegator.model.complete(
            self._model_id,
            system=system,
            messages=messages,
            tools=self._tool_definitions,
            on_text=lambda written: self._call.progress.report(f"{status}: {written:,} characters written"),
        )

    async def _use_tools(self, tool_calls: list[Json]) -> list[Json]:
        """Makes the calls at the same time, and returns their answers in the order of the calls."""
        answers: dict[int, Json] = {}

        async def answer(index: int, tool_call: Json) -> None:
            result = await self._use_tool(tool_call["name"], tool_call["input"])
            presented = await run_sync(present, result, self._call, PageSize.of(limits.PAGE_CHARS))
            answers[index] = tool_result(tool_call["id"], presented)

        async with anyio.create_task_group() as tasks:
            for index, tool_call in enumerate(tool_calls):
                tasks.start_soon(answer, index, tool_call)
        return [answers[index] for index in sorted(answers)]

    async def _use_tool(self, name: str, given: object) -> Result:
        tools = self._assignment.tools
        if tool := tools.get(name):
            arguments = tool.make_arguments(given if isinstance(given, dict) else {})
            result = await self._call.made_by(self._skill).nested(tool.target, arguments)
        else:
            result = Result(f"There is no such tool here. The tools are: {', '.join(tools)}.", ok=False)
        self._uses.append(_ToolUse(name, result))
        self._call.progress.done[self._skill.id] = self._describe_uses()
        return result

    def _describe_uses(self) -> str:
        calls = ", ".join(use.name if use.result.ok else f"{use.name} (failed)" for use in self._uses)
        return f"Calls that {self._skill.id} made, which are not undone: {calls}."

    def _describe_failure(self, failure: str) -> str:
        lines = [f"{self._skill.id} did not finish. {failure}"]
        if self._uses:
            lines.append(self._describe_uses())
        last_text = next((turn.text for turn in reversed(self._turns) if turn.text), "")
        if last_words := self._answer or last_text:
            lines.append(f"Its last words:\n{last_words}")
        return "\n".join(lines)

    def _describe_usage(self, *, tokens_in_all: int) -> str:
        read = sum(turn.input_tokens for turn in self._turns)
        cached = sum(turn.cached_tokens for turn in self._turns)
        written = sum(turn.output_tokens for turn in self._turns)
        tokens = f"{read:,} in ({cached:,} cached), {written:,} out"
        if tokens_in_all > read + written:
            tokens += f"; {tokens_in_all:,} with its subtasks"
        return f"{self._model_id}, {count(len(self._turns), 'turn')}; tokens: {tokens}."

    def _save_transcript(self, failure: str | None) -> Path | None:
        record = {
            "skill": self._skill.id,
            "model": self._model_id,
            "caller": self._call.caller.id,
            "failure": failure,
            "system": self._assignment.system,
            "messages": self._conversation.whole,
        }
        return self._delegator.transcripts.save(record)
