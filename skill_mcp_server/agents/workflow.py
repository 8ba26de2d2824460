"""Runs a workflow's steps in order, each through the router."""

import json
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from skill_mcp_server.core import limits
from skill_mcp_server.core.errors import Error
from skill_mcp_server.core.skill import Json, Skill
from skill_mcp_server.core.text import shorten
from skill_mcp_server.formats.evaluator import Evaluator
from skill_mcp_server.formats.workflow import Step, Workflow, templates_in
from skill_mcp_server.results.result import Result, merged_files
from skill_mcp_server.router.call import Call

_SKIPPED = {"text": "", "json": None, "ok": False, "skipped": True}
_FOR_THE_CALLER = "The text of the step {} is instructions for you. Carry them out."
_ALL_STEPS = re.compile(r"\bsteps\b(?!\.(?!(?:items|keys|values|get)\()\w)")


class WorkflowRun:
    def __init__(self, call: Call, skill: Skill, values: Json, evaluator: Evaluator) -> None:
        self._call = call
        self._skill = skill
        self._values = values
        self._evaluator = evaluator
        self._results: dict[str, Result] = {}
        self._visible: dict[str, Json] = {}
        self._outcomes: dict[str, str] = {}
        self._passed_on: set[str] = set()

    async def run(self, workflow: Workflow) -> Result:
        self._call.check_nesting(self._skill)
        self._outcomes = {step.id: "not run" for step in workflow.steps}
        for step in workflow.steps:
            result = await self._step(step)
            if result and not result.ok and not step.continue_on_error:
                return self._concluded(
                    replace(result, notes=(f"{self._skill.id} stopped at the step {step.id}.", *result.notes))
                )
        if workflow.output is None:
            last = next(reversed(self._results.values()), Result("Every step was skipped."))
            exit_code = None if last.ok else last.exit_code
            return self._concluded(Result(last.text, data=last.data, exit_code=exit_code, blocks=last.blocks))
        try:
            output = await self._filled(workflow.output)
        except Error as error:
            return self._concluded(Result(f"The steps are done, but the workflow's output failed. {error}", ok=False))
        return self._concluded(
            Result(output) if isinstance(output, str) else Result(json.dumps(output, ensure_ascii=False), data=output)
        )

    async def _step(self, step: Step) -> Result | None:
        """None if it was skipped."""
        try:
            if step.condition and not await self._filled(step.condition, truth=True):
                self._visible[step.id], self._outcomes[step.id] = _SKIPPED, "skipped"
                return None
            arguments = await self._filled(step.arguments)
            self._passed_on.update(self._named_in(step.arguments))
            self._call.spent.steps += 1
            if self._call.spent.steps > limits.WORKFLOW_STEPS:
                raise Error(
                    f"The limit of {limits.WORKFLOW_STEPS} steps in all, nested workflows included, is reached."
                )
        except Error as error:
            result, outcome = Result(str(error), ok=False), "failed before it ran"
        else:
            self._outcomes[step.id] = "interrupted"
            self._call.progress(f"Step {step.id}")
            self._call.progress.done[self._skill.id] = self._summary()
            result = await self._call.nested(step.uses, arguments, by=self._skill)
            outcome = "ok" if result.ok else "failed"
        if not result.ok and step.continue_on_error:
            outcome += f" ({shorten((result.log or result.text)[-300:], 200)})"
        self._results[step.id], self._outcomes[step.id] = result, outcome
        self._visible[step.id] = {
            "text": result.text_with_blocks,
            "json": _data_of(result),
            "ok": result.ok,
            "skipped": False,
        }
        return result

    async def _filled(self, value: Any, *, truth: bool = False) -> Any:
        if not any(templates_in(value)):
            return value
        # Earlier results can be large, so only those that are named are sent.
        steps = {name: self._visible[name] for name in self._named_in(value)}
        optional = list(self._skill.parameters.get("properties", ()))
        return await self._evaluator.fill(value, self._values | {"steps": steps}, optional=optional, truth=truth)

    def _named_in(self, value: Any) -> list[str]:
        templates = "\n".join(templates_in(value))
        everything = _ALL_STEPS.search(templates)
        return [name for name in self._visible if everything or f"steps.{name}" in templates]

    def _left_to_the_caller(self, output: str) -> Iterator[str]:
        for name, result in self._results.items():
            if result.instructions and result.text.strip() in output:
                yield _FOR_THE_CALLER.format(name)
            elif result.instructions and name not in self._passed_on:
                yield f"{_FOR_THE_CALLER.format(name)}\n{result.text}"

    def _summary(self) -> str:
        return (
            f"Steps of {self._skill.id}: {'; '.join(f'{name}: {outcome}' for name, outcome in self._outcomes.items())}."
        )

    def _concluded(self, result: Result) -> Result:
        results = self._results
        self._call.progress.done.pop(self._skill.id, None)
        left = list(self._left_to_the_caller(result.text))
        ran = any(each.ok for each in results.values())
        summary = self._summary() + " Those that ran are not undone: do not repeat them." * (ran and not result.ok)
        images = tuple(image for each in results.values() for image in each.images)
        files, notes = merged_files(results.values()), (*result.notes, summary, *left)
        return replace(result, files=files, images=images, notes=notes, page=None, instructions=bool(left))


def _data_of(result: Result) -> Any:
    if result.data is not None:
        return result.data
    try:
        return json.loads(result.text_with_blocks)
    except (ValueError, RecursionError):
        return None
