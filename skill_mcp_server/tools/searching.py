"""`search_skills`."""

import json
from collections import Counter
from collections.abc import Collection
from dataclasses import replace

from anyio.to_thread import run_sync

from skill_mcp_server.catalog import overview
from skill_mcp_server.catalog.snapshot import Snapshot
from skill_mcp_server.core.errors import Error
from skill_mcp_server.core.names import loosely, suggestion
from skill_mcp_server.core.skill import Skill
from skill_mcp_server.core.text import count, fit, quote, shorten
from skill_mcp_server.execution.hints import missing_programs
from skill_mcp_server.results.page_size import PageSize
from skill_mcp_server.results.result import Result
from skill_mcp_server.router.arguments import describe
from skill_mcp_server.router.call import Call, Effect, Tool
from skill_mcp_server.router.schemas import field, takes
from skill_mcp_server.tools.documents import UPSTREAM_MARK
from skill_mcp_server.tools.services import Services
from skill_mcp_server.upstream.gateway import UpstreamTool

NAME = "search_skills"

# Claude Code cuts a description off here.
_DESCRIPTION_BYTES = 2000
_DESCRIPTION = (
    "Find the skill for a task: tested instructions and scripts. Search before you work anything out yourself, "
    "then call load_skill on the best hit."
)
_DEFAULT_HITS, _DEFAULT_BROWSED, _MOST_HITS = 8, 30, 100
_HIT_CHARS = 300
_UPSTREAM_PATIENCE_SECONDS = 3
_MOST_CATEGORIES = 100
_ROOM_FOR_NOTES = "x" * 2000


def describe_search(skills: Collection[Skill], upstream: Collection[UpstreamTool]) -> str:
    """For when skills are not listed as tools: it then has to show what there is."""
    text = _DESCRIPTION
    if upstream:
        servers = Counter(tool.server for tool in upstream)
        named = fit(", ".join(f"{name} ({number})" for name, number in servers.items()), 400)
        text += f" It also finds tools for call_mcp_tool, from: {named}."
    if not skills:
        return text
    text += f" The skills are written in {', '.join(overview.languages(skills))}; search in those words. "
    return text + overview.coverage(skills, room=_DESCRIPTION_BYTES - len(text.encode()))


class SearchTools:
    def __init__(self, services: Services) -> None:
        self._index = services.index
        self._gateway = services.gateway
        self._mask = services.grants.mask
        self._page_size = PageSize.of(services.settings.page_size)

    def tools(self) -> list[Tool]:
        schema = takes(
            {},
            query=field("string", "The task, in a few words or in full. Leave it out to browse the categories."),
            category=field("string", "Only within this category."),
            limit=field("integer", f"Default: {_DEFAULT_HITS}."),
        )
        return [Tool(NAME, _DESCRIPTION, schema, self._search_skills, effect=Effect.READS, always_load=True)]

    async def _search_skills(self, call: Call) -> Result:
        await self._gateway.settled(_UPSTREAM_PATIENCE_SECONDS)
        result = self._fitted(await run_sync(self._answer, call))
        down = (
            f"The upstream {name} is not connected: {why.rstrip('.')}."
            for name, why in self._gateway.failures().items()
        )
        return replace(result, notes=(*result.notes, *down))

    def _fitted(self, result: Result) -> Result:
        """Drops the last lines of a list that is too long for a page, since its first lines are the best."""
        room = self._page_size.without(_ROOM_FOR_NOTES)
        if room.holds(result.text):
            return result
        shown = room.head(result.text).rpartition("\n")[0]
        left_out = result.text.count("\n") - shown.count("\n")
        note = f"{count(left_out, 'more line')} did not fit. To see them, give a category or a more exact query."
        return replace(result, text=shown, notes=(note, *result.notes))

    def _answer(self, call: Call) -> Result:
        query, limit = call.arguments.get("query", "").strip(), call.arguments.get("limit")
        if limit is not None and limit < 1:
            raise Error(f"limit is {limit}, but must be 1 or more.")
        wanted = call.arguments.get("category", "").strip().strip("/")
        categories = _categories(call.snapshot, wanted)
        if not query:
            return Result(_browse(call.snapshot, categories, min(limit or _DEFAULT_BROWSED, _MOST_HITS)))
        result = self._search(call.snapshot, query, categories, min(limit or _DEFAULT_HITS, _MOST_HITS))
        if limit and limit > _MOST_HITS and len(result.data) == _MOST_HITS:
            note = f"A search gives at most {_MOST_HITS} hits. For others, give a category or a more exact query."
            result = replace(result, notes=(*result.notes, note))
        if any(loosely(each) != loosely(wanted) for each in categories):
            return replace(result, notes=(*result.notes, f"Searched within {shorten(', '.join(categories), 300)}."))
        return result

    def _search(self, snapshot: Snapshot, query: str, categories: list[str], limit: int) -> Result:
        hits = self._index.search(query, categories=categories, limit=limit)
        names = [key.partition(" ")[0] for key in hits.keys]
        if (named := snapshot.lookup(query[:200])) and _within(named, categories):
            names.insert(0, named.id)
        tools = {} if categories else self._gateway.tools
        names[:0] = [UPSTREAM_MARK + tool.name for tool in tools.values() if query in (tool.name, tool.bare_name)]
        found = []
        for name in dict.fromkeys(names):
            if skill := snapshot.for_models.get(name):
                found.append((_hit(skill), name, skill.meta.description))
            elif tool := tools.get(name.removeprefix(UPSTREAM_MARK)):
                found.append((_tool_hit(tool), tool.name, tool.description))
        notes = hits.notes
        if named and not named.meta.model_invocable:
            notes.append(f"Only the user can start {named.id}, as a prompt.")
        if problem := snapshot.unserved.get(loosely(query)):
            notes.append(f"A skill of that name is not served. {problem}")
        if found:
            # Masked here, because the router drops the data of a result that it has to mask.
            data = [{"id": self._mask(name), "description": self._mask(text)} for _, name, text in found[:limit]]
            return Result(self._mask("\n".join(line for line, _, _ in found[:limit])), data=data, notes=tuple(notes))
        usual = next(iter(overview.languages(snapshot.for_models.values())), None)
        retry = "other words" if usual in (None, overview.language_of(query)) else f"it in {usual}"
        offer = _browse(snapshot, categories, _DEFAULT_HITS)
        return Result(
            f"No skill fits {quote(query)}. Try {retry}, or do without one.\n{offer}", data=[], notes=tuple(notes)
        )


def _categories(snapshot: Snapshot, wanted: str) -> list[str]:
    """Those that `wanted` means: a whole path, or else the end of one."""
    if not wanted:
        return []
    paths = {skill.category for skill in snapshot.for_models.values() if skill.category}
    known = sorted(
        {"/".join(parts[:end]) for parts in (path.split("/") for path in paths) for end in range(1, len(parts) + 1)}
    )
    found = [each for each in known if loosely(each) == loosely(wanted)]
    found = found or [each for each in known if loosely(each).endswith(f"/{loosely(wanted)}")]
    if not found:
        raise Error(
            f"No category {quote(wanted)}.{suggestion(wanted, known)} Call {NAME} with no arguments to see them."
        )
    return found


def _within(skill: Skill, categories: list[str]) -> bool:
    return not categories or any(f"{skill.category}/".startswith(f"{each}/") for each in categories)


def _browse(snapshot: Snapshot, categories: list[str], limit: int) -> str:
    skills = [skill for skill in snapshot.for_models.values() if _within(skill, categories)]
    if not skills:
        return "There are no skills. The user can add some to the server's source folders."
    below = [item for parent in categories or [""] for item in overview.subcategories(skills, parent).items()]
    largest = sorted(sorted(below, key=lambda item: -item[1])[:_MOST_CATEGORIES])
    lines = ["Categories, to browse or to search within:"] * bool(below)
    lines += [f"* {name} ({number})" for name, number in largest]
    lines += [f"* and {len(below) - len(largest)} smaller ones, whose skills a query finds"] * (
        len(below) > len(largest)
    )
    direct = skills if len(skills) <= limit else [skill for skill in skills if skill.category in (categories or [""])]
    lines += ["Skills:"] * bool(direct) + [_hit(skill) for skill in direct[:limit]]
    return "\n".join(lines + [f"And {len(direct) - limit:,} more. Give a query to find them."] * (len(direct) > limit))


def _hit(skill: Skill) -> str:
    line = f"- {skill.id}: {shorten(skill.meta.description, _HIT_CHARS)}"
    if skill.meta.kind == "workflow":
        line += " For run_workflow."
    if skill.meta.parameters and (required := describe(skill.meta.parameters, only_required=True)):
        line += f" Requires: {required}."
    if missing := missing_programs(skill.meta.programs):
        line += f" [Cannot run here without {', '.join(missing[:5])}.]"
    return line


def _tool_hit(tool: UpstreamTool) -> str:
    schema = json.dumps(
        {key: value for key, value in tool.schema.items() if key not in ("type", "$schema")}, ensure_ascii=False
    )
    arguments = schema if len(schema) <= 5 * _HIT_CHARS else describe(tool.schema)
    return f"- {tool.name}: {shorten(tool.description, _HIT_CHARS)} For call_mcp_tool. Arguments: {arguments}"
