"""The tools that run code: a skill's scripts, its functions, and code that a model writes for it."""

import os
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from anyio.to_thread import run_sync

from skill_mcp_server.catalog.skill_files import SkillFiles
from skill_mcp_server.config.commands import grant_command
from skill_mcp_server.core.errors import Error
from skill_mcp_server.core.guard import confine
from skill_mcp_server.core.names import suggestion
from skill_mcp_server.core.skill import Skill
from skill_mcp_server.core.text import quote
from skill_mcp_server.execution.plan import RunPlan
from skill_mcp_server.packages.skill_code import Program, SkillCode, script
from skill_mcp_server.results.file_pages import image_in
from skill_mcp_server.results.result import Image, Result
from skill_mcp_server.router.arguments import validated
from skill_mcp_server.router.call import Call, Effect, Tool
from skill_mcp_server.router.schemas import SKILL, field, takes
from skill_mcp_server.tools.services import Services

if TYPE_CHECKING:
    from skill_mcp_server.formats.signatures import Function

_CWD = field("string", "A folder in the workspace, or a granted one. Default: the workspace.")
_IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".gif", ".webp")
_MOST_IMAGES = 4


class RunTools:
    def __init__(self, services: Services) -> None:
        self._services = services

    def tools(self) -> list[Tool]:
        return [
            Tool(
                "run_skill_script",
                "Run a script of a skill, sandboxed in the workspace, with its packages installed. "
                "Returns the exit code, the output and the files it made.",
                takes(
                    {"skill": SKILL, "script": field("string", "Such as scripts/fill.py.")},
                    args=field("array", "One item for each argument. There is no shell.", items=field("string")),
                    stdin=field("string"),
                    cwd=_CWD,
                ),
                self._run_script,
                effect=Effect.RUNS_CODE,
                slow=True,
            ),
            Tool(
                "run_skill_code",
                "Run code or shell commands that you wrote by a skill's instructions, sandboxed in the workspace. "
                "It can import the skill's modules and well-known packages. "
                "Returns the exit code, the output and the files it made.",
                takes(
                    {
                        "skill": SKILL,
                        "language": field("string", enum=["python", "bash", "node"]),
                        "code": field("string"),
                    },
                    cwd=_CWD,
                ),
                self._run_code,
                effect=Effect.RUNS_CODE,
                slow=True,
            ),
            Tool(
                "call_skill_function",
                "Call a Python function of a skill. Loading the skill lists its functions and their arguments.",
                takes({"skill": SKILL, "function": field("string")}, arguments=field("object")),
                self._call_function,
                effect=Effect.RUNS_CODE,
                slow=True,
            ),
        ]

    async def _run_script(self, call: Call) -> Result:
        def locate() -> tuple[RunPlan, Program, Path]:
            skill = call.skill()
            setting, files = self._setting(call, skill)
            if files is None:
                raise Error(f"The skill {skill.id} is a single YAML file, and has no scripts. Call load_skill for it.")
            target = files.locate(call.arguments["script"], script=True)
            if not any(root in target.path.parents for root in (files.folder, *files.shared)):
                setting = replace(setting, code=SkillCode.of(files.folder, (*files.shared, target.path)))
            return setting, script(setting.code, target.path), self._cwd(call, setting)

        setting, program, cwd = await run_sync(locate)
        args, stdin = call.arguments.get("args", ()), call.arguments.get("stdin", "")
        runner = await self._services.runner()
        result = await runner.run(setting, program, args=args, stdin=stdin, cwd=cwd, progress=call.progress)
        return await self._finished(result, setting)

    async def _run_code(self, call: Call) -> Result:
        def locate() -> tuple[RunPlan, Path]:
            setting, _ = self._setting(call, call.skill())
            return replace(setting, grant=setting.grant.for_model_code()), self._cwd(call, setting)

        settings = self._services.settings
        if settings.http and not settings.allow_code:
            raise Error("Over HTTP, run_skill_code needs the server to be started with --allow-code.")
        runner = await self._services.runner()
        setting, cwd = await run_sync(locate)
        language, code = call.arguments["language"], call.arguments["code"]
        return await self._finished(
            await runner.run_code(setting, language, code, cwd=cwd, progress=call.progress), setting
        )

    async def _call_function(self, call: Call) -> Result:
        def locate() -> "tuple[RunPlan, Program, Function]":
            from skill_mcp_server.formats.signatures import public_functions

            skill, name = call.skill(), call.arguments["function"]
            code = self._services.catalog.content(skill).code
            if not (functions := public_functions(code)):
                raise Error(f"The skill {skill.id} has no functions. Load it to see what it offers.")
            if name not in functions:
                hint = suggestion(name, functions) or f" It has: {', '.join(functions)}."
                raise Error(f"The skill {skill.id} has no function {quote(name)}.{hint}")
            setting, _ = self._setting(call, skill)
            return setting, Program(setting.code.folder / "tools.py", "python", code), functions[name]

        setting, program, function = await run_sync(locate)
        given = call.arguments.get("arguments", {})
        arguments = await validated(function.schema, given, subject=function.name, evaluator=self._services.evaluator)
        runner = await self._services.runner()
        return await self._finished(
            await runner.call(setting, program, function.name, arguments, progress=call.progress), setting
        )

    def _setting(self, call: Call, skill: Skill) -> tuple[RunPlan, SkillFiles | None]:
        workspace = call.caller.workspace
        workspace.check_room(workspace.used())
        private = workspace.private_folder(skill)
        files = SkillFiles(skill, self._services.catalog.content(skill).body, call.snapshot) if skill.folder else None
        # A YAML skill shares its folder with others, so code that is written for it gets an empty one.
        code = SkillCode.of(files.folder, tuple(files.shared)) if files else SkillCode.of(private / "no-files")
        grant = self._services.grants.of(skill, call.chain)
        plugin_root = files.plugin_root if files else code.folder
        return RunPlan(
            skill, code, grant, workspace.ensure(), private, plugin_root, call.snapshot.places, call.chain
        ), files

    def _cwd(self, call: Call, setting: RunPlan) -> Path:
        text = call.arguments.get("cwd", "")
        wanted = setting.workspace / os.path.expanduser(text)
        target = confine(wanted, (setting.workspace, setting.code.folder, *setting.grant.write, *setting.grant.read))
        if target is None or self._services.protected_paths.hides(target.path, root=target.root):
            command = grant_command(self._services.settings, setting.skill, "--write", os.path.normpath(wanted))
            raise Error(
                f"cwd {quote(text)} is outside the workspace and the granted folders. The user can run: {command}"
            )
        if not target.path.is_dir():
            raise Error(f"cwd {quote(text)} is not a folder. Leave it out to run in the workspace.")
        return target.path

    async def _finished(self, result: Result, setting: RunPlan) -> Result:
        if not result.ok and (fault := self._services.grants.fault):
            result = replace(result, notes=(fault, *result.notes))
        paths = [file.path for file in result.files if file.path.lower().endswith(_IMAGE_SUFFIXES)][:_MOST_IMAGES]
        return replace(result, images=await run_sync(_images, paths, setting)) if paths else result


def _images(paths: list[str], setting: RunPlan) -> tuple[Image, ...]:
    """Lets the model see the charts and pages that a run made."""
    images = []
    for path in paths:
        if target := confine(path, setting.writable):
            with suppress(OSError, Error), target.open() as file:
                images.append(image_in(file))
    return tuple(filter(None, images))
