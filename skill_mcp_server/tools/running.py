"""Defines the tools that run code: a skill's scripts, its functions, and code that a model writes for it."""

import os
from dataclasses import dataclass, replace
from pathlib import Path

from anyio.to_thread import run_sync

from skill_mcp_server.catalog.catalog import Catalog
from skill_mcp_server.catalog.skill_files import SkillFiles
from skill_mcp_server.config.settings import Settings
from skill_mcp_server.core.destinations import HIGHEST_PORT
from skill_mcp_server.core.errors import Error
from skill_mcp_server.core.guard import confine
from skill_mcp_server.core.names import suggestion
from skill_mcp_server.core.paths import inside, real
from skill_mcp_server.core.skill import Skill
from skill_mcp_server.core.text import quote
from skill_mcp_server.execution.context import RunContext
from skill_mcp_server.execution.plan import Invocation
from skill_mcp_server.execution.runner import Runner
from skill_mcp_server.execution.shared_code import code_of
from skill_mcp_server.formats.evaluator import Evaluator
from skill_mcp_server.formats.signatures import Function, public_functions
from skill_mcp_server.packages.ecosystem import Named
from skill_mcp_server.packages.skill_code import Program, SkillCode
from skill_mcp_server.permissions.denial import DeniedError
from skill_mcp_server.permissions.grants import Grants
from skill_mcp_server.permissions.protected_paths import ProtectedPaths
from skill_mcp_server.permissions.requests import quoted
from skill_mcp_server.results.images import image_paths, read_images
from skill_mcp_server.results.result import Result
from skill_mcp_server.router.arguments import validated
from skill_mcp_server.router.call import Call, Effect, Tool
from skill_mcp_server.router.schemas import SKILL, field, takes
from skill_mcp_server.state.database.connection import DatabaseError

_CWD = field("string", "A folder in the workspace, or a granted one. Default: the workspace.")
_BACKGROUND = field("boolean", "Keep it running as a job, as a server needs.")
_PORT = field("integer", "Where it listens.")
_TO_SEE_A_LARGE_IMAGE = "To see an image that is too large to be shown, call read_workspace_file with page=1."
_LOWEST_PORT = 1024  # Those below are the system's.


@dataclass(frozen=True, kw_only=True)
class RunTools:
    """Finds what a call wants to run and with which rights, and gives that to the runner."""

    settings: Settings
    catalog: Catalog
    evaluator: Evaluator
    grants: Grants
    protected_paths: ProtectedPaths
    runner: Runner

    def tools(self) -> list[Tool]:
        return [
            Tool(
                name="run_skill_script",
                description="Run a script of a skill, sandboxed in the workspace, with its packages installed. "
                "Returns the exit code, the output and the files it made.",
                schema=takes(
                    {"skill": SKILL, "script": field("string", "Such as scripts/fill.py.")},
                    args=field("array", "One item for each argument. There is no shell.", items=field("string")),
                    stdin=field("string"),
                    cwd=_CWD,
                    background=_BACKGROUND,
                    port=_PORT,
                ),
                handler=self._run_script,
                effect=Effect.RUNS_CODE,
                slow=True,
            ),
            Tool(
                name="run_skill_code",
                description="Run code or shell commands that you wrote by a skill's instructions, "
                "sandboxed in the workspace. It can import the skill's modules, and use pip and npm. "
                "Returns the exit code, the output and the files it made.",
                schema=takes(
                    {
                        "skill": SKILL,
                        "language": field("string", enum=["python", "bash", "node"]),
                        "code": field("string"),
                    },
                    cwd=_CWD,
                    background=_BACKGROUND,
                    port=_PORT,
                ),
                handler=self._run_code,
                effect=Effect.RUNS_CODE,
                slow=True,
            ),
            Tool(
                name="call_skill_function",
                description="Call a Python function of a skill. "
                "Loading the skill lists its functions and their arguments.",
                schema=takes({"skill": SKILL, "function": field("string")}, arguments=field("object")),
                handler=self._call_function,
                effect=Effect.RUNS_CODE,
                slow=True,
            ),
        ]

    async def _run_script(self, call: Call) -> Result:
        def locate() -> tuple[RunContext, Program, Path]:
            skill = call.skill()
            files = self._files_of(call, skill)
            if files is None:
                raise Error(f"The skill {skill.id} is a single YAML file, and has no scripts. Call load_skill for it.")
            script = files.locate(call.arguments["script"], script=True).path
            call.trace.script = Path(os.path.relpath(script, files.folder)).as_posix()
            context = self._context(call, skill, files=files, script=script)
            return context, context.code.program(script), self._cwd(call, context)

        context, program, cwd = await run_sync(locate)
        result = await self.runner.run_script(context, _invocation(call, program, cwd=cwd), call.progress)
        return await self._completed(call, result, context)

    async def _run_code(self, call: Call) -> Result:
        def locate() -> tuple[RunContext, Path]:
            skill = call.skill()
            context = self._context(call, skill, files=self._files_of(call, skill), written_by_model=True)
            return context, self._cwd(call, context)

        if self.settings.http and not self.settings.allow_code:
            raise Error("Over HTTP, run_skill_code needs the server to be started with --allow-code.")
        context, cwd = await run_sync(locate)
        language, code = call.arguments["language"], call.arguments["code"]
        async with self.runner.model_code(context, language=language, code=code) as program:
            result = await self.runner.run_script(context, _invocation(call, program, cwd=cwd), call.progress)
        return await self._completed(call, result, context)

    async def _call_function(self, call: Call) -> Result:
        def locate() -> tuple[RunContext, Program, Function]:
            skill = call.skill()
            code = self.catalog.content(skill).code
            function = _find_function(skill, code, call.arguments["function"])
            call.trace.script = function.name
            context = self._context(call, skill, files=self._files_of(call, skill))
            return context, Program(path=context.code.folder / "tools.py", language="python", text=code), function

        context, program, function = await run_sync(locate)
        given = call.arguments.get("arguments", {})
        arguments = await validated(function.schema, given, subject=function.name, evaluator=self.evaluator)
        result = await self.runner.call_function(
            context, program, name=function.name, arguments=arguments, progress=call.progress
        )
        return await self._completed(call, result, context)

    def _files_of(self, call: Call, skill: Skill) -> SkillFiles | None:
        if skill.folder is None:
            return None
        return SkillFiles(skill, self.catalog.content(skill).body, call.snapshot)

    def _context(
        self,
        call: Call,
        skill: Skill,
        *,
        files: SkillFiles | None,
        script: Path | None = None,
        written_by_model: bool = False,
    ) -> RunContext:
        workspace = call.workspace
        workspace.check_room(workspace.used())
        private_folder = workspace.private_folder(skill)

        if files is None:
            # A YAML skill shares its folder with others, so code that is written for it gets an empty one.
            code = SkillCode.of(private_folder / "no-files")
        else:
            code = code_of(files, script=script)

        grant = self.grants.of(skill, call.chain, once=call.take_allowed_once(skill), caller=call.caller)
        if missing := (grant.for_model_code() if written_by_model else grant).missing_keys:
            call.trace.missing_keys = missing
            raise Error(DatabaseError.for_a_caller if self.grants.store_is_down else _ask_for_keys(call, missing))
        return RunContext(
            caller=call.caller,
            skill=skill,
            calling_skills=call.chain,
            code=code,
            plugin_root=files.plugin_root if files else code.folder,
            skills_grant=grant,
            would_ask=call.would_ask,
            workspace=workspace.ensure(),
            project=workspace.project,
            private_folder=private_folder,
            sources=call.snapshot.places,
            snapshot=call.snapshot,
            named_packages=Named.of(skill, self.catalog.content(skill).body, granted=grant.packages),
            written_by_model=written_by_model,
        )

    def _cwd(self, call: Call, context: RunContext) -> Path:
        given = call.arguments.get("cwd", "")
        wanted = context.workspace / os.path.expanduser(given)
        target = confine(wanted, (context.workspace, context.code.folder, *context.grant.write, *context.grant.read))
        if (
            target is None
            or self.protected_paths.hides(target.path, root=target.root)
            or call.snapshot.hides(target.path)
        ):
            raise self._cwd_refusal(given, wanted, context)
        if not target.path.is_dir():
            raise Error(f"cwd {quote(given)} is not a folder. Leave it out to run in the workspace.")
        return target.path

    def _cwd_refusal(self, given: str, wanted: Path, context: RunContext) -> Error:
        evidence = f"cwd {quote(given)} is outside the workspace and the granted folders."
        if "\0" in given or inside(os.path.normpath(wanted), context.workspace):
            return Error(evidence)
        folder = real(wanted)
        right = self.protected_paths.right_to(folder, writing=True, sources=context.sources)
        if right is None or not folder.is_dir():
            return Error(evidence)
        reason = f"The AI model wants to run it in {quoted(str(folder))}."
        return DeniedError(context.denial([right], evidence=evidence, reason=reason))

    async def _completed(self, call: Call, result: Result, context: RunContext) -> Result:
        """Adds the run's images, where the user finds its files, and any fault that kept the grants from holding."""
        call.workspace.note_growth(sum(file.size for file in result.files))
        if not result.ok and self.grants.fault:
            fault = "The server's saved grants do not hold just now." if call.caller.remote else self.grants.fault
            result = replace(result, notes=(fault, *result.notes))
        if link := _link_to_results(call, result):
            result = replace(result, notes=(*result.notes, f"The user can see and download these files at {link}"))
        if paths := image_paths(file.path for file in result.files):
            images = await run_sync(lambda: read_images(paths, folders=context.writable_folders))
            result = replace(result, images=images)
            if len(images) < len(paths):
                result = replace(result, notes=(*result.notes, _TO_SEE_A_LARGE_IMAGE))
        return result


def _link_to_results(call: Call, result: Result) -> str | None:
    """A remote caller gets a link for each file instead."""
    if call.chain or call.caller.remote or not result.ok:
        return None
    if not any(inside(file.path, call.workspace.root) for file in result.files):
        return None
    return call.face.console_link("files")


def _ask_for_keys(call: Call, names: list[str]) -> str:
    text = f"Nothing was run: the skill needs the user's own {' and '.join(names)}. Never ask for a key in the chat."
    link = call.face.console_link("keys")
    if link is None:
        return f"{text} They type it on the Keys page of the server's console."
    return f"{text} Show them this link, and call the tool again when they have typed it there.\napprove: {link}"


def _invocation(call: Call, program: Program, *, cwd: Path) -> Invocation:
    background = call.arguments.get("background", False)
    if background and not call.may_become_job:
        raise Error(
            "background needs a host that stays connected, so a workflow, a sub-agent or `call` cannot use it. "
            "Start the server and use it in one run."
        )
    port = call.arguments.get("port") or None  # Some models fill in every argument, and give 0 for none.
    if port and not _LOWEST_PORT <= port <= HIGHEST_PORT:
        raise Error(f"port must be from {_LOWEST_PORT} to {HIGHEST_PORT}, not {port}.")
    return Invocation(
        program=program,
        cwd=cwd,
        arguments=call.arguments.get("args", ()),
        stdin=call.arguments.get("stdin", ""),
        background=background,
        port=port and int(port),
    )


def _find_function(skill: Skill, code: str, name: str) -> Function:
    functions = public_functions(code)
    if not functions:
        raise Error(f"The skill {skill.id} has no functions. Load it to see what it offers.")
    if name not in functions:
        hint = suggestion(name, functions) or f" It has: {', '.join(functions)}."
        raise Error(f"The skill {skill.id} has no function {quote(name)}.{hint}")
    return functions[name]
