"""Offers each skill as an MCP prompt, which a person picks from a menu."""

import json
from typing import Any

import mcp_types as types
from mcp.shared.exceptions import MCPError

from skill_mcp_server.app import App
from skill_mcp_server.core.skill import Json, Skill
from skill_mcp_server.core.text import shorten
from skill_mcp_server.permissions.denial import Explain
from skill_mcp_server.protocol.paging import page
from skill_mcp_server.protocol.requests import CallerOf, Context
from skill_mcp_server.router.call import Face

_DESCRIPTION_CHARS = 200
_MOST_COMPLETIONS = 100


def definition(skill: Skill) -> Json:
    required = skill.parameters.get("required", ())
    arguments = [
        {"name": name, "description": spec.get("description", ""), "required": name in required}
        for name, spec in skill.parameters.get("properties", {}).items()
    ]
    description = shorten(skill.meta.description, _DESCRIPTION_CHARS)
    return {"name": skill.id, "description": description, "arguments": arguments}


class Prompts:
    """Answers the requests to list prompts, to get one, and to complete its arguments."""

    def __init__(self, app: App, *, caller_of: CallerOf, explain: Explain) -> None:
        self._app = app
        self._caller_of = caller_of
        self._explain = explain

    async def list_prompts(
        self, context: Context, params: types.PaginatedRequestParams | None
    ) -> types.ListPromptsResult:
        cursor = params.cursor if params else None
        listed = await page(self._skills(context), cursor=cursor, describe=definition, key="prompts")
        return types.ListPromptsResult.model_validate(listed)

    async def get_prompt(self, context: Context, params: types.GetPromptRequestParams) -> types.GetPromptResult:
        # A host sends a field that was left blank as empty text.
        given = {name: value for name, value in (params.arguments or {}).items() if value}
        result = await self._app.call(
            "load_skill",
            {"skill": params.name, "arguments": given},
            caller=self._caller_of(context),
            face=Face(explain=self._explain),
            by_user=True,
        )
        if not result.ok:
            raise MCPError(types.INVALID_PARAMS, result.text)
        message = types.PromptMessage(role="user", content=types.TextContent(text=result.text))
        return types.GetPromptResult(messages=[message])

    async def complete(self, context: Context, params: types.CompleteRequestParams) -> types.CompleteResult:
        choices = []
        if isinstance(params.ref, types.PromptReference) and (skill := self._skills(context).get(params.ref.name)):
            choices = _choices(skill.parameters.get("properties", {}).get(params.argument.name, {}))
        typed = params.argument.value.casefold()
        values = [choice for choice in choices if choice.casefold().startswith(typed)]
        completion = types.Completion(
            values=values[:_MOST_COMPLETIONS], total=len(values), has_more=len(values) > _MOST_COMPLETIONS
        )
        return types.CompleteResult(completion=completion)

    def _skills(self, context: Context) -> dict[str, Skill]:
        return self._app.skills_for(self._caller_of(context)).for_users


def _choices(spec: Json) -> list[str]:
    """Returns the values that a parameter's schema allows or suggests, as a person would type them."""
    values: list[Any] = []
    if spec.get("enum"):
        values += spec["enum"]
    elif spec.get("type") == "boolean":
        values += [True, False]
    else:
        if "default" in spec:
            values.append(spec["default"])
        if isinstance(spec.get("examples"), list):
            values += spec["examples"]
    texts = [value if isinstance(value, str) else json.dumps(value) for value in values]
    return list(dict.fromkeys(texts))
