"""The floor: an SDK server that does nothing. With a port as its argument it serves HTTP, otherwise stdio."""

import sys

import anyio
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server
from mcp_types import CallToolResult, ListToolsResult, TextContent, Tool


async def one_tool(_context, _params):
    return ListToolsResult(tools=[Tool(name="nothing", input_schema={"type": "object"})])


async def nothing(_context, _params):
    return CallToolResult(content=[TextContent(text="ok")])


server = Server("floor", on_list_tools=one_tool, on_call_tool=nothing, get_tool_input_schema=lambda _: None)


async def over_stdio():
    async with stdio_server() as streams:
        await server.run(*streams, server.create_initialization_options())


if sys.argv[1:]:
    import uvicorn

    uvicorn.run(server.streamable_http_app(), port=int(sys.argv[1]), log_level="warning")
else:
    anyio.run(over_stdio)
