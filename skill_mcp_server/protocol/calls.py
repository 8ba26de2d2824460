"""Answers `tools/call`: passes it to the app, and puts any request that came of it to the user."""

from functools import partial

import mcp_types as types
from anyio.to_thread import run_sync
from mcp.shared.exceptions import MCPError

from skill_mcp_server.app import App
from skill_mcp_server.core.errors import UnknownToolError
from skill_mcp_server.permissions.denial import Denial
from skill_mcp_server.permissions.requests import Request
from skill_mcp_server.protocol.advice import LinkTo, advice_on, without_request
from skill_mcp_server.protocol.forms import Forms, Outcome
from skill_mcp_server.protocol.progress import reporting
from skill_mcp_server.protocol.questions import about_proposal, about_request
from skill_mcp_server.protocol.requests import CallerOf, Context
from skill_mcp_server.results.result import Result
from skill_mcp_server.router.call import Face
from skill_mcp_server.router.presentation import to_wire
from skill_mcp_server.state.proposals import Proposal


class Calls:
    """Takes the tool calls of all clients."""

    def __init__(self, app: App, *, caller_of: CallerOf, link_to: LinkTo) -> None:
        self._app = app
        self._caller_of = caller_of
        self._link_to = link_to
        self._forms = Forms()

    async def call_tool(
        self, context: Context, params: types.CallToolRequestParams
    ) -> types.CallToolResult | types.InputRequiredResult:
        if params.request_state is None:
            outcome = await self._first_call(context, params)
        else:
            outcome = await self._forms.resume(context, params)
        if isinstance(outcome, Result):
            return types.CallToolResult.model_validate(to_wire(outcome))
        return outcome

    async def _first_call(self, context: Context, params: types.CallToolRequestParams) -> Outcome:
        settings = self._app.settings
        caller = self._caller_of(context)
        waiting: list[tuple[Request, str]] = []
        proposals: list[Proposal] = []

        def link_to(page: str) -> str | None:
            return caller.console_url + page if caller.console_url else self._link_to(page)

        def explain(denial: Denial) -> str:
            if denial.request is None:
                return without_request(denial, settings=settings)
            advice = advice_on(denial, settings=settings, link_to=link_to)
            if denial.request.is_waiting:
                waiting.append((denial.request, self._app.grants.mask_for(caller)(advice)))
            return f"{denial.evidence}\n{advice}"

        face = Face(explain=explain, asks=not settings.no_ask, console_link=link_to, proposed=proposals.append)
        try:
            async with reporting(context) as progress:
                arguments = params.arguments or {}
                result = await self._app.call(params.name, arguments, caller=caller, face=face, progress=progress)
        except UnknownToolError as error:
            raise MCPError(types.INVALID_PARAMS, str(error)) from None

        if caller.remote or not (waiting or proposals):
            return result
        if proposals:
            call_again = partial(self._first_call, params=params)
            question = await run_sync(
                lambda: about_proposal(self._app, proposals[-1], result, link_to=self._link_to, call_again=call_again)
            )
        else:
            request, advice = waiting[-1]
            question = about_request(self._app, request, result, advice=advice, link_to=self._link_to)
        return await self._forms.ask(context, question)
