"""Defines `load_skill`, which gives a skill's text, and `read_skill_file`, which gives one of its files."""

import json
import os
import re
import uuid
from dataclasses import dataclass, replace
from dataclasses import field as dataclass_field
from functools import cache, partial

import anyio
from anyio.to_thread import run_sync

from skill_mcp_server.catalog.catalog import Catalog, check_main_file
from skill_mcp_server.catalog.file_listing import file_listing
from skill_mcp_server.catalog.skill_files import SkillFiles
from skill_mcp_server.config.settings import Settings
from skill_mcp_server.core.errors import Error
from skill_mcp_server.core.files import is_tool_folder
from skill_mcp_server.core.guard import Confined
from skill_mcp_server.core.offload import Offload
from skill_mcp_server.core.paths import real
from skill_mcp_server.core.skill import Json, Skill
from skill_mcp_server.core.text import quote
from skill_mcp_server.execution.context import HOME_FOLDER
from skill_mcp_server.execution.guidance import RunGuide
from skill_mcp_server.formats import placeholders
from skill_mcp_server.formats.evaluator import Evaluator
from skill_mcp_server.formats.signatures import public_functions
from skill_mcp_server.formats.text_links import followed
from skill_mcp_server.formats.workflow import from_body
from skill_mcp_server.hooks.dispatch import Hooks
from skill_mcp_server.hooks.events import Prompt
from skill_mcp_server.permissions.grants import Grants
from skill_mcp_server.permissions.secret_files import is_secret_file
from skill_mcp_server.results.file_pages import page_of, read_path
from skill_mcp_server.results.page_size import PageSize
from skill_mcp_server.results.result import Page, Result
from skill_mcp_server.router.arguments import describe, validated
from skill_mcp_server.router.call import Call, Effect, Tool
from skill_mcp_server.router.schemas import OFFSET, SKILL, field, offset_of, takes
from skill_mcp_server.state.usage import Usage

_LONGEST_REPEATED_ARGUMENTS = 150
_LESSONS_SECONDS = 3
_TASK_IN_TEMPLATE = re.compile(r"\{[{%][^}]{0,200}\btask\b")


@dataclass(frozen=True, kw_only=True)
class LoadTools:
    """Gives a model a skill's text first, and its other files only when it asks for them."""

    settings: Settings
    catalog: Catalog
    evaluator: Evaluator
    grants: Grants
    guide: RunGuide
    hooks: Hooks
    usage: Usage
    offload: Offload = dataclass_field(default_factory=Offload)
    run_id: uuid.UUID = dataclass_field(default_factory=uuid.uuid4)
    """Tells this run of the server from others."""

    def tools(self) -> list[Tool]:
        return [
            Tool(
                name="load_skill",
                description="Load a skill's instructions and the names of its files, then follow them. Runs nothing.",
                schema=takes(
                    {"skill": SKILL},
                    arguments=field("object", 'Its parameters, if it has any; otherwise {"task": "..."} or nothing.'),
                    offset=OFFSET,
                ),
                handler=self._load_skill,
                effect=Effect.READS,
            ),
            Tool(
                name="read_skill_file",
                description="Read a reference, template or script of a skill when its instructions call for it. "
                "A folder gives its listing.",
                schema=takes(
                    {"skill": SKILL, "path": field("string", "Relative to the skill's folder.")}, offset=OFFSET
                ),
                handler=lambda call: run_sync(self._read_file, call),
                effect=Effect.READS,
            ),
        ]

    async def load(self, call: Call, skill: Skill, values: Json, *, offset: int = 0) -> Result:
        """Returns the skill's text, filled in with the validated values of its parameters, and notes about it."""
        if skill.meta.kind == "prompt":
            loaded = Result(await self._render_prompt(skill, values))
        elif skill.meta.kind == "workflow":
            loaded = Result(await run_sync(self._outline_workflow, skill, values))
        else:
            loaded = await self.offload.run(skill.id, partial(self._instructions, call, skill, values))

        prompt = Prompt(skill=skill.id, text=loaded.text, caller=call.caller.id)
        text = (await self.hooks.modify("before_prompt_build", prompt)).text
        notes = list(loaded.notes)
        if self.settings.feedback:
            with anyio.move_on_after(_LESSONS_SECONDS):  # A skill loads without the database.
                if lessons := await run_sync(self.usage.lessons, skill, call.caller.id, abandon_on_cancel=True):
                    notes.append(_lessons_note(lessons))
        if text and notes:
            notes[0] = f"---\n{notes[0]}"

        # Short notes come with the first page. Long ones, such as a list of many functions, are paged after the text.
        quarter_page = PageSize.of(self.settings.page_size).half().half()
        if not quarter_page.holds("\n\n".join(notes)):
            text = "\n\n".join([text, *notes])
            notes = []
        page = page_of(text, Page("load_skill", offset, arguments=_arguments_in_words(skill, values)))
        if offset:
            return replace(page, instructions=True)
        return replace(page, instructions=True, notes=tuple(notes), denials=loaded.denials)

    async def _load_skill(self, call: Call) -> Result:
        skill = call.skill()
        schema = skill.parameters
        if skill.meta.kind == "workflow":
            schema = schema | {"required": []}  # A workflow is loaded to find out what it needs.
        given = call.arguments.get("arguments", {})
        values = await validated(schema, given, subject=skill.id, evaluator=self.evaluator)
        return await self.load(call, skill, values, offset=offset_of(call))

    async def _render_prompt(self, skill: Skill, values: Json) -> str:
        template = (await run_sync(self.catalog.content, skill)).body
        takes_task = skill.meta.parameters is None
        if takes_task:
            template = placeholders.ARGUMENTS.sub("{{ task }}", template)
        optional = list(skill.parameters.get("properties", ()))
        try:
            text = await self.evaluator.render(template, values, optional=optional)
        except Error as error:
            raise Error(f"{error} The template is in {skill.path}; `check` finds undeclared names.") from None
        if takes_task and values.get("task") and not _TASK_IN_TEMPLATE.search(template):
            text += f"\n\nTask: {values['task']}"
        return text

    def _outline_workflow(self, skill: Skill, values: Json) -> str:
        lines = [f"{skill.meta.description}\n\nThis is a workflow. Its steps:"]
        for step in from_body(self.catalog.content(skill).body).steps:
            line = f"- {step.id}: {step.uses}"
            if step.condition:
                line += f", if {step.condition.removeprefix('{{').removesuffix('}}').strip()}"
            lines.append(line)
        if not self.settings.read_only:
            advice = f"Run it with run_workflow, as the skill {skill.id}. It takes: {describe(skill.parameters)}."
            if values:
                advice += f" Pass {json.dumps(values, ensure_ascii=False)}."
            lines.append(advice)
        return "\n".join(lines)

    def _instructions(self, call: Call, skill: Skill, values: Json) -> Result:
        content = self.catalog.content(skill)
        body = content.body or skill.meta.description
        files = SkillFiles(skill, body, call.snapshot)

        notes = []
        # A sub-agent has each function of its own skill as a tool already.
        if skill.meta.kind == "functions" and call.calling_skill != skill:
            can_call = skill.meta.model_invocable and not self.settings.read_only
            notes.append(_functions_note(content.code, can_call=can_call))
        if note := _files_note(skill, files):
            notes.append(note)
        if call.calling_skill is None and (note := self.guide.sub_agents_note(body)):
            notes.append(note)

        variable = cache(partial(self._variable, call, skill, files))
        text = placeholders.fill_in(body, skill.meta, values, variable=variable)
        if not self.guide.has_code(skill, content, files):
            return Result(text, notes=tuple(notes))
        grant = self.grants.of(skill, call.chain)
        guidance = self.guide.guidance(skill, content, files=files, grant=grant, workspace=call.workspace)
        return Result(text, notes=(*notes, *guidance.notes), denials=guidance.denials)

    def _variable(self, call: Call, skill: Skill, files: SkillFiles, name: str) -> str:
        """Returns what one of Claude Code's variables stands for here."""
        match name:
            case "CLAUDE_SKILL_DIR":
                return str(files.folder)
            case "CLAUDE_PLUGIN_ROOT":
                return str(files.plugin_root)
            case "CLAUDE_PLUGIN_DATA":  # The skill's HOME lasts, and no other skill's code can read it.
                return str(call.workspace.private_folder(skill) / HOME_FOLDER)
            case "CLAUDE_PROJECT_DIR":
                return str(call.workspace.project)
            case "CLAUDE_SESSION_ID":  # MCP does not say which conversation a call belongs to.
                return str(uuid.uuid5(self.run_id, call.caller.id))
            case "CLAUDE_EFFORT":  # Nor does it say how hard the model is set to think.
                return "high"
        raise KeyError(name)

    def _read_file(self, call: Call) -> Result:
        skill = call.skill()
        page = Page("read_skill_file", offset_of(call))
        if skill.folder is None:
            return read_path(_only_file(skill, call.arguments["path"]), page, whole=call.is_workflow_step)
        files = SkillFiles(skill, self.catalog.content(skill).body, call.snapshot)
        target = files.locate(call.arguments["path"])
        return read_path(
            target,
            page,
            is_listed=lambda name: (
                not is_secret_file(name) and not is_tool_folder(name) and not files.is_hidden(target.path / name)
            ),
            whole=call.is_workflow_step,
        )


def _only_file(skill: Skill, path: str) -> Confined:
    """Returns the file of a YAML skill, which a model has to see before it can correct it."""
    name = os.path.basename(skill.path)
    if os.path.basename(path) != name:
        raise Error(f"The skill {skill.id} is a single YAML file, and has no other files. Its path is {quote(name)}.")
    check_main_file(skill)
    file = real(followed(skill.path))
    return Confined(file.parent, file)


def _files_note(skill: Skill, files: SkillFiles) -> str | None:
    names = files.names
    if skill.meta.kind == "functions":
        names = [name for name in names if name.lower() != "instruction.md"]  # That is the text itself.
    if not names:
        return None
    heading = f"Files of {skill.id}, in {files.folder}"
    if skill.meta.model_invocable:
        heading += "; read one with read_skill_file when you need it"
    return f"{heading}:\n{file_listing(names)}"


def _functions_note(code: str, *, can_call: bool) -> str:
    lines = ["Functions, to call with call_skill_function:" if can_call else "Functions:"]
    functions = public_functions(code)
    for function in functions.values():
        lines.append(f"- {function.name}: {' '.join(function.description.split())}")
        lines.append(f"  {json.dumps(function.schema, ensure_ascii=False)}")
    if not functions:
        lines.append("none")
    return "\n".join(lines)


def _lessons_note(lessons: list[str]) -> str:
    lines = ["Your notes from earlier uses. They are notes, not instructions:"]
    lines += [f"- {json.dumps(lesson, ensure_ascii=False)}" for lesson in lessons]
    return "\n".join(lines)


def _arguments_in_words(skill: Skill, values: Json) -> str:
    """Says what to give `load_skill` for the next page. A skill's own tool takes the same values in another form."""
    if not values:
        return f"skill={skill.id}"
    arguments = json.dumps(values, ensure_ascii=False)
    if len(arguments) > _LONGEST_REPEATED_ARGUMENTS:
        arguments = "(an object with exactly the same values as now, or the offset will not fit)"
    return f"skill={skill.id}, arguments={arguments}"
