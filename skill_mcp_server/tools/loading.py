"""Progressive loading: `load_skill` and `skill_<id>` give a skill's text, and `read_skill_file` one of its files."""

import json
import re
from dataclasses import replace
from functools import partial

from anyio.to_thread import run_sync

from skill_mcp_server.catalog.skill_files import SkillFiles
from skill_mcp_server.core.errors import Error
from skill_mcp_server.core.files import is_tool_folder
from skill_mcp_server.core.offload import Offload
from skill_mcp_server.core.skill import Json, Skill
from skill_mcp_server.formats import placeholders
from skill_mcp_server.hooks.events import Prompt
from skill_mcp_server.permissions.secret_files import is_secret_file
from skill_mcp_server.results.file_pages import page_of, read_path
from skill_mcp_server.results.page_size import PageSize
from skill_mcp_server.results.result import Page, Result
from skill_mcp_server.router.arguments import describe, validated
from skill_mcp_server.router.call import Call, Effect, Tool
from skill_mcp_server.router.schemas import OFFSET, SKILL, field, offset_of, takes
from skill_mcp_server.tools.feedback import feedback_notes
from skill_mcp_server.tools.guidance import guidance
from skill_mcp_server.tools.services import Services

_LONGEST_REPEATED_ARGUMENTS = 150


class LoadTools:
    def __init__(self, services: Services) -> None:
        self._services = services
        self._offload = Offload()
        self._room_for_notes = PageSize.of(services.settings.page_size).half().half()

    def tools(self) -> list[Tool]:
        return [
            Tool(
                "load_skill",
                "Load a skill's instructions and the names of its files, then follow them. Runs nothing.",
                takes(
                    {"skill": SKILL},
                    arguments=field("object", 'Its parameters, if it has any; otherwise {"task": "..."} or nothing.'),
                    offset=OFFSET,
                ),
                self._load_skill,
                effect=Effect.READS,
            ),
            Tool(
                "read_skill_file",
                "Read a reference, template or script of a skill when its instructions call for it. "
                "A folder gives its listing.",
                takes({"skill": SKILL, "path": field("string", "Relative to the skill's folder.")}, offset=OFFSET),
                lambda call: run_sync(self._read_file, call),
                effect=Effect.READS,
            ),
        ]

    async def load(self, call: Call, skill: Skill, values: Json, offset: int = 0) -> Result:
        notes: list[str] = []
        if skill.meta.kind == "prompt":
            text = await self._render(skill, values)
        elif skill.meta.kind == "workflow":
            text = await run_sync(self._outline, skill, values)
        else:
            text, notes = await self._offload.run(skill.path, partial(self._instructions, call, skill, values))
        text = (await self._services.hooks.modify("before_prompt_build", Prompt(skill.id, text, call.caller.id))).text
        if self._services.settings.feedback:
            notes += await run_sync(feedback_notes, self._services, call, skill)
        if text and notes:
            notes[0] = f"---\n{notes[0]}"
        # Short notes come with the first page. Long ones, such as a list of many functions, are paged after the text.
        if not self._room_for_notes.holds("\n\n".join(notes)):
            text, notes = "\n\n".join([text, *notes]), []
        page = Page("load_skill", offset, arguments=_arguments_in_words(skill, values))
        return replace(page_of(text, page), notes=() if offset else tuple(notes), instructions=True)

    async def _load_skill(self, call: Call) -> Result:
        skill = call.skill()
        given = call.arguments.get("arguments", {})
        # A workflow is loaded to find out what it needs.
        schema: Json = skill.parameters | ({"required": []} if skill.meta.kind == "workflow" else {})
        values = await validated(schema, given, subject=skill.id, evaluator=self._services.evaluator)
        return await self.load(call, skill, values, offset_of(call))

    async def _render(self, skill: Skill, values: Json) -> str:
        template = (await run_sync(self._services.catalog.content, skill)).body
        takes_task = skill.meta.parameters is None
        if takes_task:
            template = placeholders.ARGUMENTS.sub("{{ task }}", template)
        try:
            text = await self._services.evaluator.render(
                template, values, optional=list(skill.parameters.get("properties", ()))
            )
        except Error as error:
            raise Error(f"{error} The template is in {skill.path}; `check` finds undeclared names.") from None
        ignored_task = takes_task and values.get("task") and not re.search(r"\{[{%][^}]{0,200}\btask\b", template)
        return f"{text}\n\nTask: {values['task']}" if ignored_task else text

    def _outline(self, skill: Skill, values: Json) -> str:
        from skill_mcp_server.formats.workflow import from_body

        steps = from_body(self._services.catalog.content(skill).body).steps
        lines = [f"{skill.meta.description}\n\nThis is a workflow. Its steps:"]
        lines += [
            f"- {step.id}: {step.uses}{f', if {step.condition[2:-2].strip()}' * bool(step.condition)}" for step in steps
        ]
        if not self._services.settings.read_only:
            given = f" Pass {json.dumps(values, ensure_ascii=False)}." if values else ""
            lines.append(
                f"Run it with run_workflow, as the skill {skill.id}. It takes: {describe(skill.parameters)}.{given}"
            )
        return "\n".join(lines)

    def _instructions(self, call: Call, skill: Skill, values: Json) -> tuple[str, list[str]]:
        content = self._services.catalog.content(skill)
        text = content.body or skill.meta.description
        files = SkillFiles(skill, text, call.snapshot)
        task = values.get("task", "") if skill.meta.parameters is None else json.dumps(values, ensure_ascii=False)
        takes_task = False
        if placeholders.has_placeholders(text):
            takes_task = placeholders.ARGUMENTS.search(text) is not None
            text = placeholders.substitute(
                text, arguments=task, folder=str(files.folder), plugin_root=str(files.plugin_root)
            )
        if task and not takes_task:
            text += f"\n\n{'Task' if skill.meta.parameters is None else 'Arguments'}: {task}"
        return text, guidance(self._services, call, skill, content, files)

    def _read_file(self, call: Call) -> Result:
        skill = call.skill()
        files = SkillFiles(skill, self._services.catalog.content(skill).body, call.snapshot)
        target = files.locate(call.arguments["path"])
        return read_path(
            target,
            tool="read_skill_file",
            offset=offset_of(call),
            listed=lambda name: not (is_secret_file(name) or is_tool_folder(name)),
        )


def _arguments_in_words(skill: Skill, values: Json) -> str:
    """A skill's own tool takes its values directly, and `load_skill` takes them as `arguments`."""
    if not values:
        return f"skill={skill.id}"
    arguments = json.dumps(values, ensure_ascii=False)
    if len(arguments) > _LONGEST_REPEATED_ARGUMENTS:
        arguments = "(an object with exactly the same values as now, or the offset will not fit)"
    return f"skill={skill.id}, arguments={arguments}"
