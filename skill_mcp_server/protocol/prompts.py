"""Each skill as an MCP prompt, which a person picks from a menu."""

import json
from collections.abc import Callable, Iterator
from typing import Any

import mcp_types as types
from anyio.to_thread import run_sync
from mcp.server.context import ServerRequestContext
from mcp.shared.exceptions import MCPError

from skill_mcp_server.app import App
from skill_mcp_server.core.skill import Json, Skill
from skill_mcp_server.core.text import shorten
from skill_mcp_server.protocol.paging import page
from skill_mcp_server.router.call import Caller

_DESCRIPTION_CHARS = 200
_MOST_COMPLETIONS = 100

CallerOf = Callable[[ServerRequestContext[Any]], Caller | None]
"""None stands for the local user."""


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


class Prompts:
    def __init__(self, app: App, caller_of: CallerOf) -> None:
        self._app = app
        self._caller_of = caller_of

    async def list_prompts(
        self, context: ServerRequestContext[Any], params: types.PaginatedRequestParams | None
    ) -> types.ListPromptsResult:
        listed = await run_sync(
            page, self._app.catalog.snapshot.for_users, params.cursor if params else None, definition, "prompts"
        )
        return types.ListPromptsResult.model_validate(listed)

    async def get_prompt(
        self, context: ServerRequestContext[Any], params: types.GetPromptRequestParams
    ) -> types.GetPromptResult:
        # A host sends a field that was left blank as empty text.
        given = {name: value for name, value in (params.arguments or {}).items() if value}
        result = await self._app.call(
            "load_skill", {"skill": params.name, "arguments": given}, caller=self._caller_of(context), by_user=True
        )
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
            self._app.catalog.snapshot.for_users.get(reference.name)
            if isinstance(reference, types.PromptReference)
            else None
        )
        spec = skill.parameters.get("properties", {}).get(params.argument.name, {}) if skill else {}
        values = [value for value in dict.fromkeys(_choices(spec)) if value.casefold().startswith(typed)]
        shown = values[:_MOST_COMPLETIONS]
        return types.CompleteResult(
            completion=types.Completion(values=shown, total=len(values), has_more=shown != values)
        )


def _choices(spec: Json) -> Iterator[str]:
    examples = spec.get("examples") if isinstance(spec.get("examples"), list) else None
    hints = [*([spec["default"]] if "default" in spec else []), *(examples or [])]
    for value in spec.get("enum") or ([True, False] if spec.get("type") == "boolean" else hints):
        yield value if isinstance(value, str) else json.dumps(value)
