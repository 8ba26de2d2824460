"""Which tools there are: those that are listed within the budget, and the one that a name means."""

from dataclasses import replace

from skill_mcp_server.catalog.snapshot import Snapshot
from skill_mcp_server.core.errors import UnknownSkillError, UnknownToolError
from skill_mcp_server.core.names import SKILL_PREFIX, suggestion, tool_name
from skill_mcp_server.core.skill import Json
from skill_mcp_server.core.text import encodable, quote
from skill_mcp_server.router.call import Call, Tool
from skill_mcp_server.tools import searching
from skill_mcp_server.tools.jobs import Waiting
from skill_mcp_server.tools.loading import Loading
from skill_mcp_server.tools.running import Running
from skill_mcp_server.tools.services import Services
from skill_mcp_server.tools.workspace import WorkspaceFiles

INSTRUCTIONS = (
    "This server holds skills: instructions, references and scripts that the user has chosen for particular tasks. "
    "Before you start a task, and above all one that involves files, documents, data or a routine of the user's own, "
    "look for a skill. Call the skill_* tool that fits, or else call search_skills and then load_skill. "
    "Do this even if you could manage without: the skill says how the user wants it done. "
    "Then follow the skill, reading its other files only as it calls for them. If none fits, carry on without one."
)


class Toolbox:
    def __init__(self, services: Services) -> None:
        self._services = services
        self._loading = Loading(services)
        tools = [*searching.Searching(services).tools(), *self._loading.tools()]
        if not services.settings.read_only:
            tools += [*Running(services).tools(), *WorkspaceFiles(services).tools(), *Waiting(services).tools()]
        self._fixed = {tool.name: tool for tool in tools}
        self._listed: tuple[Snapshot, list[Json]] | None = None

    def resolve(self, call: Call) -> Tool:
        if tool := self._fixed.get(call.name):
            return tool
        try:
            return self._loading.tool_for(call.snapshot.find(call.name, by_user=call.by_user))
        except UnknownSkillError:
            skills = call.snapshot.for_models
            if call.name.startswith(SKILL_PREFIX):
                hint = suggestion(call.name.removeprefix(SKILL_PREFIX), skills)
            else:
                hint = suggestion(call.name, [*self._fixed, *map(tool_name, skills)])
            read_only = " The server is --read-only, and runs nothing." * self._services.settings.read_only
            raise UnknownToolError(
                f"No tool {quote(call.name)}.{hint or ' Find a skill with search_skills.'}{read_only}"
            ) from None

    def definitions(self, snapshot: Snapshot) -> list[Json]:
        """As MCP lists them. The first time, this blocks until the sandbox has proved itself."""
        listed = self._listed
        if listed is None or listed[0] is not snapshot:
            listed = self._listed = snapshot, [_definition(tool) for tool in self._within_budget(snapshot)]
        return listed[1]

    def _within_budget(self, snapshot: Snapshot) -> list[Tool]:
        settings, skills = self._services.settings, snapshot.for_models
        fixed = {
            name: tool
            for name, tool in self._fixed.items()
            if name != "run_skill_code" or self._services.runs_model_code()
        }
        fits = settings.max_tools is None or len(fixed) + len(skills) <= settings.max_tools
        description = searching.describe_search(skills.values(), all_listed=fits or not skills)
        fixed[searching.NAME] = replace(fixed[searching.NAME], description=description)
        pinned = sorted({skill.id for name in settings.pin if (skill := snapshot.lookup(name)) and skill.id in skills})
        return [
            *fixed.values(),
            *(self._loading.tool_for(skills[skill_id]) for skill_id in (skills if fits else pinned)),
        ]


def _definition(tool: Tool) -> Json:
    definition: Json = {"name": tool.name, "description": encodable(tool.description), "inputSchema": tool.schema}
    if tool.read_only:
        definition["annotations"] = {"readOnlyHint": True}
    if tool.always_load:
        definition["_meta"] = {"anthropic/alwaysLoad": True}
    return definition
