"""Defines `search_skills`, and the documents that it searches."""

import dataclasses
import json
import time
from collections import Counter
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

from anyio import CapacityLimiter
from anyio.to_thread import run_sync

from skill_mcp_server.catalog import overview
from skill_mcp_server.catalog.catalog import Catalog
from skill_mcp_server.catalog.categories import all_categories, categories_named, is_within
from skill_mcp_server.catalog.snapshot import Snapshot
from skill_mcp_server.core.errors import Error
from skill_mcp_server.core.names import digest, loosely, suggestion
from skill_mcp_server.core.skill import Skill
from skill_mcp_server.core.text import count, fit, quote, shorten
from skill_mcp_server.packages.program_table import missing_programs
from skill_mcp_server.results.page_size import PageSize
from skill_mcp_server.results.result import Result
from skill_mcp_server.router.arguments import describe
from skill_mcp_server.router.call import Call, Effect, Tool
from skill_mcp_server.router.schemas import field, takes
from skill_mcp_server.search.document import Document, Documents
from skill_mcp_server.search.index import SearchIndex
from skill_mcp_server.tools.upstreams import failures_in, tools_in
from skill_mcp_server.upstream.gateway import Gateway, UpstreamTool

NAME = "search_skills"

# Claude Code cuts a description off here.
_DESCRIPTION_BYTES = 2000
_DESCRIPTION = (
    "Find the skill for a task: tested instructions and scripts. Search before you work anything out yourself, "
    "then call load_skill on the best hit."
)
_DEFAULT_HITS = 8
_DEFAULT_BROWSED = 30
_MOST_HITS = 100
_MOST_CATEGORIES = 100
_HIT_CHARS = 300
_LONGEST_SCHEMA_SHOWN = 1500
_LONGEST_NAME = 200
_UPSTREAM_PATIENCE_SECONDS = 3
_THREADS = 4
_ROOM_FOR_NOTES = "x" * 2000
# No skill's id can hold this, so it tells an upstream's tool from a skill of the same name.
_UPSTREAM_MARK = "@"


class _Hit(NamedTuple):
    name: str
    description: str
    line: str


@dataclass(frozen=True, kw_only=True)
class SearchTools:
    """Finds skills and upstream tools by words, and lists skills by category."""

    index: SearchIndex
    gateway: Gateway
    page_size: PageSize
    can_add: bool
    # A query can wait long for the index, so it takes no thread from the pool that all other calls share.
    # Browsing needs no index, and does not queue behind the queries.
    _query_threads: CapacityLimiter = dataclasses.field(default_factory=lambda: CapacityLimiter(_THREADS))
    _browsing_threads: CapacityLimiter = dataclasses.field(default_factory=lambda: CapacityLimiter(_THREADS))

    def tools(self) -> list[Tool]:
        return [
            Tool(
                name=NAME,
                description=_DESCRIPTION,
                schema=takes(
                    {},
                    query=field(
                        "string", "The task, in a few words or in full. Leave it out to browse the categories."
                    ),
                    category=field("string", "Only within this category."),
                    limit=field("integer", f"Default: {_DEFAULT_HITS}."),
                ),
                handler=self._search_skills,
                effect=Effect.READS,
                always_load=True,
            )
        ]

    async def _search_skills(self, call: Call) -> Result:
        asked_at = time.monotonic()
        await self.gateway.settled(_UPSTREAM_PATIENCE_SECONDS)
        query = call.arguments.get("query", "").strip()
        threads = self._query_threads if query else self._browsing_threads
        result = self._fitted(await run_sync(self._answer, call, query, asked_at, limiter=threads))
        notes = list(result.notes)
        for name, cause in failures_in(call.snapshot, self.gateway).items():
            notes.append(f"The upstream {name} is not connected: {cause.rstrip('.')}.")
        return replace(result, notes=tuple(notes))

    def _fitted(self, result: Result) -> Result:
        """Drops the last lines of a list that is too long for a page, since its first lines are the best."""
        room = self.page_size.without(_ROOM_FOR_NOTES)
        if room.holds(result.text):
            return result
        shown = room.head(result.text).rpartition("\n")[0]
        left_out = result.text.count("\n") - shown.count("\n")
        note = f"{count(left_out, 'more line')} did not fit. To see them, give a category or a more exact query."
        return replace(result, text=shown, notes=(note, *result.notes))

    def _answer(self, call: Call, query: str, asked_at: float) -> Result:
        category = call.arguments.get("category", "").strip().strip("/")
        asked_for = call.arguments.get("limit", _DEFAULT_HITS if query else _DEFAULT_BROWSED)
        if asked_for < 1:
            raise Error(f"limit is {asked_for}, but must be 1 or more.")
        limit = min(asked_for, _MOST_HITS)
        categories = _find_categories(call.snapshot, category)
        if not query:
            return Result(_browse(call.snapshot, categories, limit=limit))

        result = self._search(call.snapshot, query, categories=categories, limit=limit, asked_at=asked_at)
        notes = list(result.notes)
        if asked_for > limit and len(result.data) == limit:
            notes.append(
                f"A search gives at most {_MOST_HITS} hits. For others, give a category or a more exact query."
            )
        if self.can_add and not result.data and not call.chain:
            notes.append("add_skills fetches skills that the user names, and save_skill keeps one that you write.")
        if any(loosely(each) != loosely(category) for each in categories):
            notes.append(f"Searched within {shorten(', '.join(categories), 300)}.")
        return replace(result, notes=tuple(notes))

    def _search(self, snapshot: Snapshot, query: str, *, categories: list[str], limit: int, asked_at: float) -> Result:
        found = self.index.search(
            query, categories=categories, limit=limit, asked_at=asked_at, is_hidden=hidden_in(snapshot)
        )
        upstream = {} if categories else tools_in(snapshot, self.gateway)
        named_skill = snapshot.lookup(query[:_LONGEST_NAME])

        # Whatever the query names exactly comes first.
        names = [_UPSTREAM_MARK + tool.name for tool in upstream.values() if query in (tool.name, tool.bare_name)]
        if named_skill and is_within(named_skill, categories):
            names.append(named_skill.id)
        names += [name_in(key) for key in found.keys]

        hits = []
        for name in dict.fromkeys(names):
            if skill := snapshot.for_models.get(name):
                hits.append(_Hit(skill.id, skill.meta.description, _skill_line(skill)))
            elif tool := upstream.get(name.removeprefix(_UPSTREAM_MARK)):
                hits.append(_Hit(tool.name, tool.description, _tool_line(tool)))
        hits = hits[:limit]

        notes = list(found.notes)
        if found.corrections:
            readings = ", ".join(f'"{typed}" as "{meant}"' for typed, meant in found.corrections.items())
            notes.append(f"Read {readings}.")
        if named_skill and not named_skill.meta.model_invocable:
            notes.append(f"Only the user can start {named_skill.id}, as a prompt.")
        if problem := snapshot.unserved.get(loosely(query)):
            notes.append(f"A skill of that name is not served. {problem}")
        if not hits:
            return Result(_nothing_found(snapshot, query, categories), data=[], notes=tuple(notes))
        data = [{"id": hit.name, "description": hit.description} for hit in hits]
        return Result("\n".join(hit.line for hit in hits), data=data, notes=tuple(notes))


def describe_search(skills: Collection[Skill], upstream: Collection[UpstreamTool]) -> str:
    """Returns the tool's description for when skills are not listed as tools, so that it has to show what there is."""
    text = _DESCRIPTION
    if upstream:
        sizes = Counter(tool.server for tool in upstream)
        servers = ", ".join(f"{name} ({number})" for name, number in sizes.items())
        text += f" It also finds tools for call_mcp_tool, from: {fit(servers, 400)}."
    if not skills:
        return text
    text += f" The skills are written in {', '.join(overview.languages(skills))}; search in those words. "
    return text + overview.coverage(skills, room=_DESCRIPTION_BYTES - len(text.encode()))


def documents_to_search(catalog: Catalog, gateway: Gateway) -> Documents:
    """Returns a document for each skill and upstream tool. Its key is its name, a space, and its version."""
    documents: dict[str, Callable[[], Document]] = {}
    for skill in catalog.snapshot.for_models.values():
        documents[f"{skill.id} {skill.digest} {skill.category!a}"] = partial(_skill_document, catalog, skill)
    for tool in gateway.tools.values():
        documents[f"{_UPSTREAM_MARK}{tool.name} {digest(repr(tool))}"] = partial(_tool_document, tool)
    return documents


def hidden_in(snapshot: Snapshot) -> Callable[[str], bool] | None:
    """Returns what tells the keys of the documents that the caller does not have, if there can be any."""
    if not snapshot.denied:
        return None
    return lambda key: not snapshot.allows(name_in(key).removeprefix(_UPSTREAM_MARK))


def name_in(key: str) -> str:
    name, _, _version = key.partition(" ")
    return name


def _skill_document(catalog: Catalog, skill: Skill) -> Document:
    meta = skill.meta
    try:
        body = catalog.content(skill).body
    except Error:  # It has just been broken or removed, and the next snapshot will say so.
        body = ""
    names = skill.id if meta.name == skill.id else f"{skill.id} {meta.name}"
    return Document(
        summary=f"{names}\n{meta.description}",
        keywords=f"{meta.keywords}\n{skill.category}",
        body=body,
        category=skill.category,
    )


def _tool_document(tool: UpstreamTool) -> Document:
    summary = f"{tool.server} {tool.bare_name}\n{tool.description}"
    parameters = " ".join(tool.schema.get("properties") or ())
    return Document(summary=summary, keywords="", body=f"{summary}\n{parameters}", category="")


def _find_categories(snapshot: Snapshot, name: str) -> list[str]:
    if not name:
        return []
    known = all_categories(snapshot.for_models.values())
    found = categories_named(name, known)
    if not found:
        raise Error(f"No category {quote(name)}.{suggestion(name, known)} Call {NAME} with no arguments to see them.")
    return found


def _nothing_found(snapshot: Snapshot, query: str, categories: list[str]) -> str:
    languages = overview.languages(snapshot.for_models.values())
    if languages and languages[0] != overview.language_of(query):
        advice = f"Try it in {languages[0]}"
    else:
        advice = "Try other words"
    listing = _browse(snapshot, categories, limit=_DEFAULT_HITS)
    return f"No skill fits {quote(query)}. {advice}, or do without one.\n{listing}"


def _browse(snapshot: Snapshot, categories: list[str], *, limit: int) -> str:
    skills = [skill for skill in snapshot.for_models.values() if is_within(skill, categories)]
    if not skills:
        return "There are no skills. The user can add some to the server's source folders."
    parents = categories or [""]
    lines = _category_lines(skills, parents)

    if len(skills) > limit:
        skills = [skill for skill in skills if skill.category in parents]
    if skills:
        lines.append("Skills:")
        lines += [_skill_line(skill) for skill in skills[:limit]]
    if len(skills) > limit:
        lines.append(f"And {len(skills) - limit:,} more. Give a query to find them.")
    return "\n".join(lines)


def _category_lines(skills: list[Skill], parents: list[str]) -> list[str]:
    sizes: Counter[str] = Counter()
    for parent in parents:
        sizes.update(overview.subcategories(skills, parent))
    if not sizes:
        return []
    lines = ["Categories, to browse or to search within:"]
    lines += [f"* {name} ({number})" for name, number in sorted(sizes.most_common(_MOST_CATEGORIES))]
    if len(sizes) > _MOST_CATEGORIES:
        lines.append(f"* and {len(sizes) - _MOST_CATEGORIES} smaller ones, whose skills a query finds")
    return lines


def _skill_line(skill: Skill) -> str:
    line = f"- {skill.id}: {shorten(skill.meta.description, _HIT_CHARS)}"
    if skill.meta.kind == "workflow":
        line += " For run_workflow."
    if skill.meta.parameters and (required := describe(skill.meta.parameters, only_required=True)):
        line += f" Requires: {required}."
    if missing := missing_programs(skill.meta.programs):
        line += f" [Cannot run here without {', '.join(missing[:5])}.]"
    return line


def _tool_line(tool: UpstreamTool) -> str:
    schema = {key: value for key, value in tool.schema.items() if key not in ("type", "$schema")}
    arguments = json.dumps(schema, ensure_ascii=False)
    if len(arguments) > _LONGEST_SCHEMA_SHOWN:
        arguments = describe(tool.schema)
    return f"- {tool.name}: {shorten(tool.description, _HIT_CHARS)} For call_mcp_tool. Arguments: {arguments}"
