"""Runs a workflow's steps in order, each through the router."""

import json
import re
from dataclasses import replace
from typing import Any

from skill_mcp_server.core import limits
from skill_mcp_server.core.errors import Error
from skill_mcp_server.core.skill import Json, Skill
from skill_mcp_server.core.text import shorten
from skill_mcp_server.formats.evaluator import Evaluator
from skill_mcp_server.formats.workflow import Step, Workflow, templates_in
from skill_mcp_server.results.result import Result, merged_denials, merged_files
from skill_mcp_server.router.call import Call

_SKIPPED_STEP = {"text": "", "json": None, "ok": False, "skipped": True}
# This finds `steps` as a whole, as in `steps[name]` or `steps.items()`, but not `steps.fetch`.
_USE_OF_ALL_STEPS = re.compile(r"\bsteps\b(?!\.(?!(?:items|keys|values|get)\()\w)")


class WorkflowRun:
    """Keeps the state of one run of a workflow."""

    def __init__(self, call: Call, skill: Skill, *, values: Json, evaluator: Evaluator) -> None:
        self._call = call
        self._skill = skill
        self._values = values
        self._evaluator = evaluator
        self._results: dict[str, Result] = {}
        self._outcomes: dict[str, str] = {}
        """What became of each step, in the words of the summary."""
        self._steps: dict[str, Json] = {}
        """What templates see as `steps`."""
        self._passed_on: set[str] = set()
        """The steps whose results were given to a later step."""

    async def run(self, workflow: Workflow) -> Result:
        self._call.check_nesting(self._skill)
        self._outcomes = {step.id: "not run" for step in workflow.steps}
        for step in workflow.steps:
            result = await self._run_step(step)
            if result and not result.ok and not step.continue_on_error:
                note = f"{self._skill.id} stopped at the step {step.id}."
                return self._concluded(replace(result, notes=(note, *result.notes)))
        return self._concluded(await self._output(workflow))

    async def _run_step(self, step: Step) -> Result | None:
        """Returns None if the step was skipped."""
        try:
            if step.condition and not await self._filled(step.condition, truth=True):
                self._steps[step.id] = _SKIPPED_STEP
                self._outcomes[step.id] = "skipped"
                return None
            self._refuse_to_write_inexact_text(step)
            arguments = await self._filled(step.arguments)
            self._passed_on.update(self._steps_named_in(step.arguments))
            self._count_step()
        except Error as error:
            result = Result(str(error), ok=False)
            outcome = "failed before it ran"
        else:
            result = await self._call_tool(step, arguments)
            outcome = "ok" if result.ok else "failed"

        if not result.ok and step.continue_on_error:
            last_words = (result.log or result.text)[-300:]
            outcome += f" ({shorten(last_words, 200)})"
        self._results[step.id] = result
        self._outcomes[step.id] = outcome
        self._steps[step.id] = {
            "text": result.text_with_blocks,
            "json": _data_of(result),
            "ok": result.ok,
            "skipped": False,
        }
        return result

    def _refuse_to_write_inexact_text(self, step: Step) -> None:
        """Writing the text of a step that read an image, say, would replace a file with a sentence about it."""
        content = "\n".join(templates_in(step.arguments.get("content")))
        for name, result in self._results.items():
            uses_its_text = re.search(rf"\b{re.escape(name)}\W{{1,4}}(text|json)\b", content)
            if result.differs_from_file and uses_its_text:
                raise Error(
                    f"The file that the step {name} read {result.differs_from_file}, so a copy would be damaged. "
                    "Use a script."
                )

    def _count_step(self) -> None:
        self._call.spent.steps += 1
        if self._call.spent.steps > limits.WORKFLOW_STEPS:
            raise Error(f"The limit of {limits.WORKFLOW_STEPS} steps in all, nested workflows included, is reached.")

    async def _call_tool(self, step: Step, arguments: Json) -> Result:
        # Whoever stops the run now is shown this summary.
        self._outcomes[step.id] = "interrupted"
        self._call.progress.done[self._skill.id] = self._summary()
        self._call.progress.report(f"Step {step.id}")
        return await self._call.made_by(self._skill).nested(step.uses, arguments)

    async def _output(self, workflow: Workflow) -> Result:
        """Returns what the workflow's `output` says, or else the last step's result."""
        if workflow.output is None:
            last = next(reversed(self._results.values()), Result("Every step was skipped."))
            exit_code = None if last.ok else last.exit_code
            return Result(last.text, data=last.data, exit_code=exit_code, blocks=last.blocks)
        try:
            output = await self._filled(workflow.output)
        except Error as error:
            return Result(f"The steps are done, but the workflow's output failed. {error}", ok=False)
        if isinstance(output, str):
            return Result(output)
        return Result(json.dumps(output, ensure_ascii=False), data=output)

    async def _filled(self, value: Any, *, truth: bool = False) -> Any:
        """Returns `value` with its templates evaluated."""
        if not any(templates_in(value)):
            return value
        # Earlier results can be large, so only those that are named are sent.
        steps = {name: self._steps[name] for name in self._steps_named_in(value)}
        optional = list(self._skill.parameters.get("properties", ()))
        return await self._evaluator.fill(value, self._values | {"steps": steps}, optional=optional, truth=truth)

    def _steps_named_in(self, value: Any) -> list[str]:
        templates = "\n".join(templates_in(value))
        if _USE_OF_ALL_STEPS.search(templates):
            return list(self._steps)
        return [name for name in self._steps if f"steps.{name}" in templates]

    def _summary(self) -> str:
        outcomes = "; ".join(f"{name}: {outcome}" for name, outcome in self._outcomes.items())
        return f"Steps of {self._skill.id}: {outcomes}."

    def _concluded(self, result: Result) -> Result:
        """Adds to `result` what all the steps made and lacked, and says which of them ran."""
        self._call.progress.done.pop(self._skill.id, None)
        step_results = self._results.values()
        summary = self._summary()
        if not result.ok and any(each.ok for each in step_results):
            summary += " Those that ran are not undone: do not repeat them."
        instructions = self._instructions_for_the_caller(result.text)
        return replace(
            result,
            files=merged_files(step_results),
            images=tuple(image for each in step_results for image in each.images),
            denials=merged_denials(step_results),
            notes=(*result.notes, summary, *instructions),
            page=None,
            instructions=bool(instructions),
        )

    def _instructions_for_the_caller(self, output: str) -> list[str]:
        """A step that only loaded a skill has done nothing yet, unless a later step took its text."""
        notes = []
        for name, result in self._results.items():
            if not result.instructions:
                continue
            note = f"The text of the step {name} is instructions for you. Carry them out."
            if result.text.strip() in output:
                notes.append(note)
            elif name not in self._passed_on:
                notes.append(f"{note}\n{result.text}")
        return notes


def _data_of(result: Result) -> Any:
    if result.data is not None:
        return result.data
    try:
        return json.loads(result.text_with_blocks)
    except (ValueError, RecursionError):
        return None
