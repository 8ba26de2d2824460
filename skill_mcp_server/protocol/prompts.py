"""Each skill as an MCP prompt, which a person picks from a menu."""

import json
from bisect import bisect_right
from collections.abc import Iterator
from typing import Any

import mcp_types as types
from anyio.to_thread import run_sync
from mcp.server.context import ServerRequestContext
from mcp.shared.exceptions import MCPError

from skill_mcp_server.app import App
from skill_mcp_server.catalog.snapshot import Snapshot
from skill_mcp_server.core import limits
from skill_mcp_server.core.skill import Json, Skill
from skill_mcp_server.core.text import shorten

_DESCRIPTION_CHARS = 200
_MOST_COMPLETIONS = 100


def definition(skill: Skill) -> Json:
    schema = skill.parameters
    arguments = [
        {"name": name, "description": spec.get("description", ""), "required": name in schema.get("required", ())}
        for name, spec in schema.get("properties", {}).items()
    ]
    return {
        "name": skill.id,
        "description": shorten(skill.meta.description, _DESCRIPTION_CHARS),
        "arguments": arguments,
    }


def differ(before: Snapshot, after: Snapshot) -> bool:
    old, new = before.for_users, after.for_users
    edited = (skill for skill_id, skill in new.items() if skill.meta is not old[skill_id].meta)
    return old.keys() != new.keys() or any(definition(skill) != definition(old[skill.id]) for skill in edited)


class Prompts:
    def __init__(self, app: App) -> None:
        self._app = app

    async def list_prompts(
        self, context: ServerRequestContext[Any], params: types.PaginatedRequestParams | None
    ) -> types.ListPromptsResult:
        return await run_sync(_page, self._app.library.snapshot, (params and params.cursor) or "")

    async def get_prompt(
        self, context: ServerRequestContext[Any], params: types.GetPromptRequestParams
    ) -> types.GetPromptResult:
        # A host sends a field that was left blank as empty text.
        given = {name: value for name, value in (params.arguments or {}).items() if value}
        result = await self._app.call("load_skill", {"skill": params.name, "arguments": given}, by_user=True)
        if not result.ok:
            raise MCPError(types.INVALID_PARAMS, result.text)
        return types.GetPromptResult(
            messages=[types.PromptMessage(role="user", content=types.TextContent(text=result.text))]
        )

    async def complete(
        self, context: ServerRequestContext[Any], params: types.CompleteRequestParams
    ) -> types.CompleteResult:
        reference, typed = params.ref, params.argument.value.casefold()
        skill = (
            self._app.library.snapshot.for_users.get(reference.name)
            if isinstance(reference, types.PromptReference)
            else None
        )
        spec = skill.parameters.get("properties", {}).get(params.argument.name, {}) if skill else {}
        values = [value for value in dict.fromkeys(_choices(spec)) if value.casefold().startswith(typed)]
        shown = values[:_MOST_COMPLETIONS]
        return types.CompleteResult(
            completion=types.Completion(values=shown, total=len(values), has_more=shown != values)
        )


def _page(snapshot: Snapshot, after: str) -> types.ListPromptsResult:
    """As many as a result holds, because some hosts read only the first page. The cursor is the last id."""
    ids = list(snapshot.for_users)
    prompts: list[types.Prompt] = []
    room = limits.RESULT_BYTES
    for skill_id in ids[bisect_right(ids, after) :]:
        prompt = definition(snapshot.for_users[skill_id])
        room -= len(json.dumps(prompt))
        if room < 0 and prompts:
            return types.ListPromptsResult(prompts=prompts, next_cursor=prompts[-1].name)
        prompts.append(types.Prompt.model_validate(prompt))
    return types.ListPromptsResult(prompts=prompts)


def _choices(spec: Json) -> Iterator[str]:
    examples = spec.get("examples") if isinstance(spec.get("examples"), list) else None
    hints = [*([spec["default"]] if "default" in spec else []), *(examples or [])]
    for value in spec.get("enum") or ([True, False] if spec.get("type") == "boolean" else hints):
        yield value if isinstance(value, str) else json.dumps(value)
