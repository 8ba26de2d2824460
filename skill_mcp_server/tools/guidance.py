"""What follows a skill's text: its files, how its instructions map onto these tools, and what it lacks here."""

import json
import re
from collections.abc import Iterator

from skill_mcp_server.catalog.file_listing import file_listing
from skill_mcp_server.catalog.skill_files import SkillFiles
from skill_mcp_server.config.commands import grant_command
from skill_mcp_server.core.skill import Content, Skill
from skill_mcp_server.execution.hints import hints_of_skill, missing_programs
from skill_mcp_server.formats.languages import LANGUAGES
from skill_mcp_server.packages.skill_code import SkillCode
from skill_mcp_server.router.call import Call
from skill_mcp_server.tools.services import Services

_RUNNABLE_BLOCK = re.compile(r"```(?:py|bash|sh\b|shell|js\b|javascript|node)")


def guidance(services: Services, call: Call, skill: Skill, content: Content, files: SkillFiles) -> list[str]:
    usable = skill.meta.model_invocable
    names = [name for name in files.names if (skill.meta.kind, name.lower()) != ("functions", "instruction.md")]
    notes = []
    if names:
        how = "; read one with read_skill_file when you need it" if usable else ""
        notes.append(f"Files of {skill.id}, in {files.folder}{how}:\n{file_listing(names)}")
    runs = usable and not services.settings.read_only
    # A sub-agent has each function as a tool.
    if skill.meta.kind == "functions" and call.calling_skill != skill:
        notes.insert(0, _functions(content.code, callable_here=runs))
    has_scripts = skill.meta.kind != "functions" and any(_is_script(name) for name in names)
    has_snippets = _RUNNABLE_BLOCK.search(content.body) is not None
    if runs and (has_scripts or has_snippets or content.code or skill.meta.programs or skill.meta.variables):
        lines = [
            *_how_to_run(services, call, has_scripts, has_snippets),
            *_lacks(services, call, skill, content, files),
        ]
        notes += ["\n".join(lines)] if lines else []
    return notes


def _is_script(name: str) -> bool:
    return name.startswith(("scripts/", "bin/")) or name[name.rfind(".") :].lower() in LANGUAGES


def _functions(code: str, *, callable_here: bool) -> str:
    from skill_mcp_server.formats.signatures import public_functions

    lines = [
        f"- {each.name}: {' '.join(each.description.split())}\n  {json.dumps(each.schema, ensure_ascii=False)}"
        for each in public_functions(code).values()
    ]
    return "\n".join([f"Functions{', to call with call_skill_function' * callable_here}:", *(lines or ["none"])])


def _how_to_run(services: Services, call: Call, has_scripts: bool, has_snippets: bool) -> Iterator[str]:
    writes_code = (has_scripts or has_snippets) and services.runs_model_code()
    if has_scripts:
        yield "Where it says to run one of its scripts, call run_skill_script."
    if writes_code:
        yield "To run other code or commands, call run_skill_code; there $SKILL_DIR is the skill's folder."
    if has_scripts or writes_code:
        yield "Skip its pip and npm steps: packages are installed for you."
    if has_scripts or writes_code or not has_snippets:
        yield f"Code runs in the workspace, {call.caller.workspace.root}, where the user's files go and results appear."
        if call.caller.remote:
            yield "It is on a server: read_workspace_file gives a link for uploads."


def _lacks(services: Services, call: Call, skill: Skill, content: Content, files: SkillFiles) -> Iterator[str]:
    grant = services.grants.of(skill, call.chain)
    if folders := list(dict.fromkeys(map(str, grant.read + grant.write))):
        yield f"It can also use {', '.join(folders)}."
    code = SkillCode.of(files.folder)
    wants = hints_of_skill(code, content.body)
    if programs := missing_programs((*wants.programs, *skill.meta.programs)):
        yield f"Not installed here: {', '.join(programs[:10])}."
    variables = sorted({*wants.secrets, *skill.meta.variables} - dict(grant.env).keys())[:6]
    network = wants.network and not grant.net and services.settings.sandbox != "none"
    if network or variables:
        rights = ["--net"] * network + [word for name in variables for word in ("--env", name)]
        command = grant_command(services.settings, skill, *rights, *["--code"] * (not code.scripts))
        lacking = ", ".join(["network"] * network + variables)
        yield f"Its code has no {lacking}. If the task needs that, the user runs: {command}"
