"""Has a model carry a skill out, so that the caller's context receives only the result."""

import copy
from collections.abc import Callable, Mapping
from dataclasses import dataclass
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
from skill_mcp_server.results.result import Result, merged_files
from skill_mcp_server.router.call import Call
from skill_mcp_server.router.presentation import present
from skill_mcp_server.router.schema_profiles import adapted
from skill_mcp_server.state.transcripts import Transcripts

# Compacting spoils the prompt cache, so it is done seldom and thoroughly.
COMPACT_ABOVE_TOKENS = 50_000
_CUT_OFF = "Your message was cut off at the length limit. Go on from exactly where it stopped."
_CALL_CUT_OFF = "Your tool call was cut off at the length limit, and nothing was run. Do it in smaller pieces."
_ENDINGS = {
    "refusal": "The model refused the task.",
    "model_context_window_exceeded": "The model's context is full. Give it a smaller task.",
}


class Offer(NamedTuple):
    """A tool as the sub-agent sees it, and the call that using it makes."""

    description: str
    schema: Json
    call: Callable[[Json], tuple[str, Json]]


@dataclass(frozen=True)
class Delegator:
    model_id: str
    model: Model
    hooks: Hooks
    transcripts: Transcripts

    async def run(self, call: Call, skill: Skill, *, system: str, task: str, offers: Mapping[str, Offer]) -> Result:
        choice = await self.hooks.modify(
            "before_model_resolve", ModelChoice(skill.id, self.model_id, task, call.caller.id)
        )
        return await _Delegation(self, call, skill, choice.model, system, task, offers).run()


class _Delegation:
    def __init__(
        self,
        parts: Delegator,
        call: Call,
        skill: Skill,
        model_id: str,
        system: str,
        task: str,
        offers: Mapping[str, Offer],
    ) -> None:
        self._parts = parts
        self._call = call
        self._skill = skill
        self._model_id = model_id
        self._system = system
        self._offers = offers
        self._tools = [
            {"name": name, "description": offer.description, "input_schema": adapted(offer.schema, "anthropic")}
            for name, offer in offers.items()
        ]
        self._conversation = Conversation(task)
        self._turns: list[Turn] = []
        self._results: list[tuple[str, Result]] = []
        self._answer = ""

    async def run(self) -> Result:
        failure: str | None = "It was cancelled."
        tokens_before = self._call.spent.tokens
        try:
            await self._loop()
            failure = None
        except Error as error:
            failure = str(error)
            self._answer += error.partial_text if isinstance(error, ModelError) else ""
        finally:
            with anyio.CancelScope(shield=True):
                transcript = await run_sync(self._save, failure)
        self._call.progress.done.pop(self._skill.id, None)
        notes = (self._usage(self._call.spent.tokens - tokens_before), *transcript)
        files = merged_files(result for _, result in self._results)
        if failure is None:
            return Result(self._answer or "The model finished without a word.", files=files, notes=notes)
        said = self._answer or next((turn.text for turn in reversed(self._turns) if turn.text), "")
        parts = [f"{self._skill.id} did not finish. {failure}", self._done(), said and f"Its last words:\n{said}"]
        return Result("\n".join(filter(None, parts)), ok=False, files=files, notes=notes)

    async def _loop(self) -> None:
        for _ in range(limits.DELEGATION_TURNS):
            if self._call.spent.tokens >= limits.DELEGATION_TOKENS:
                raise Error(f"Its budget of {limits.DELEGATION_TOKENS:,} tokens is spent. Give it a smaller task.")
            if await self._act_on(await self._next_turn()):
                return
        raise Error(f"Its budget of {limits.DELEGATION_TURNS} turns is spent. Give it a smaller task.")

    async def _act_on(self, turn: Turn) -> bool:
        """Returns whether the work is done."""
        conversation, reason = self._conversation, turn.stop_reason
        uses = [block for block in turn.content if block["type"] == "tool_use"]
        # Some compatible servers say `end_turn` after a tool call.
        if uses and reason in ("tool_use", "end_turn"):
            self._answer = ""
            conversation.add("assistant", turn.content)
            conversation.add("user", await self._use_all(uses))
            if turn.input_tokens > COMPACT_ABOVE_TOKENS:
                conversation.compact(keep=4)
            return False
        if reason == "model_context_window_exceeded" and conversation.compact(keep=0):
            return False
        # A tool call that ended for any other reason may be incomplete.
        conversation.add("assistant", [block for block in turn.content if block["type"] != "tool_use"])
        self._answer += "" if uses else turn.text
        if reason == "max_tokens":
            conversation.say(_CALL_CUT_OFF if uses else _CUT_OFF)
        elif reason not in ("end_turn", "stop_sequence", "pause_turn"):
            raise Error(_ENDINGS.get(reason, f"The model stopped with the reason {reason}."))
        return reason in ("end_turn", "stop_sequence")

    async def _next_turn(self) -> Turn:
        try:
            turn = await self._ask()
        except ModelError as error:
            if not (error.too_long and self._conversation.compact(keep=0)):
                raise
            turn = await self._ask()
        self._turns.append(turn)
        self._call.spent.tokens += turn.input_tokens + turn.output_tokens
        tokens = turn.input_tokens, turn.output_tokens
        self._parts.hooks.observe(
            "llm_output", lambda: ModelOutput(self._skill.id, self._model_id, turn.text, turn.stop_reason, *tokens)
        )
        return turn

    async def _ask(self) -> Turn:
        status, messages = f"{self._skill.id}, turn {len(self._turns) + 1}", self._conversation.messages
        self._call.progress(status)
        self._parts.hooks.observe(
            "llm_input", lambda: ModelInput(self._skill.id, self._model_id, self._system, copy.deepcopy(messages))
        )
        return await self._parts.model.complete(
            self._model_id,
            system=self._system,
            messages=messages,
            tools=self._tools,
            on_text=lambda written: self._call.progress(f"{status}: {written:,} characters written"),
        )

    async def _use_all(self, uses: list[Json]) -> list[Json]:
        answers: dict[int, Json] = {}

        async def use(index: int, block: Json) -> None:
            if offer := self._offers.get(block["name"]):
                name, arguments = offer.call(block["input"] if isinstance(block["input"], dict) else {})
                result = await self._call.nested(name, arguments, by=self._skill)
            else:
                result = Result(f"There is no such tool here. The tools are: {', '.join(self._offers)}.", ok=False)
            self._results.append((block["name"], result))
            self._call.progress.done[self._skill.id] = self._done()
            presented = await run_sync(present, result, self._call.caller.workspace, PageSize.of(limits.PAGE_CHARS))
            answers[index] = tool_result(block["id"], presented)

        async with anyio.create_task_group() as tasks:
            for index, block in enumerate(uses):
                tasks.start_soon(use, index, block)
        return [answers[index] for index in sorted(answers)]

    def _done(self) -> str:
        calls = ", ".join(name if result.ok else f"{name} (failed)" for name, result in self._results)
        return calls and f"Calls that {self._skill.id} made, which are not undone: {calls}."

    def _usage(self, in_all: int) -> str:
        read, cached = sum(turn.input_tokens for turn in self._turns), sum(turn.cached_tokens for turn in self._turns)
        written = sum(turn.output_tokens for turn in self._turns)
        nested = f"; {in_all:,} with its subtasks" if in_all > read + written else ""
        turns = count(len(self._turns), "turn")
        return f"{self._model_id}, {turns}; tokens: {read:,} in ({cached:,} cached), {written:,} out{nested}."

    def _save(self, failure: str | None) -> list[str]:
        record = {"skill": self._skill.id, "model": self._model_id, "caller": self._call.caller.id, "failure": failure}
        path = self._parts.transcripts.save(record | {"system": self._system, "messages": self._conversation.whole})
        return [f"Transcript: {path}"] if path and not self._call.caller.remote else []
