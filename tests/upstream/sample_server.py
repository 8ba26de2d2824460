"""A real upstream: `sample_server.py stdio|http|sse modern|legacy [SOCKET]`. It lists one tool a page."""

import os
import sys

import anyio
import mcp_types as types
from mcp.server.lowlevel import NotificationOptions, Server
from mcp.server.runner import serve_loop
from mcp.server.sse import SseServerTransport
from mcp.server.stdio import stdio_server
from mcp.server.subscriptions import InMemorySubscriptionBus, ListenHandler, ToolsListChanged

TRANSPORT, ERA = sys.argv[1:3]
NAMES = ["query_database", "picture", "slow", "crash", "grow", "odd.name"]
SCHEMA = {
    "type": "object",
    "$defs": {"sql": {"type": "string", "minLength": 2}},
    "properties": {"sql": {"$ref": "#/$defs/sql"}},
}
bus = InMemorySubscriptionBus()


def note(text):
    with open(os.environ["NOTES"], "a") as file:
        print(text, file=file)


async def list_tools(context, params):
    at = int(params.cursor or 0)
    tool = types.Tool(
        name=NAMES[at],
        description=f"The upstream's {NAMES[at]}.",
        input_schema=SCHEMA,
        output_schema={"type": "object"},
    )
    return types.ListToolsResult(tools=[tool], next_cursor=str(at + 1) if NAMES[at + 1 :] else None)


async def call_tool(context, params):
    if params.name == "crash":
        note("crash")
        os._exit(1)
    if params.name == "slow":
        try:
            await context.session.report_progress(1, 2, "halfway")
            await anyio.sleep_forever()
        finally:
            note("cancelled")
    if params.name == "grow":
        NAMES.append("grown")
        await (
            bus.publish(ToolsListChanged())
            if context.protocol_version >= "2026"
            else context.session.send_tool_list_changed()
        )
    if params.arguments == {"sql": "embedded"}:
        file = types.TextResourceContents(uri="file:///a.json", text='{"n": 7}')
        drawing = types.ImageContent(data="AAAA", mime_type="image/svg+xml")
        return types.CallToolResult(content=[types.EmbeddedResource(resource=file), drawing])
    if params.arguments == {"sql": "huge"}:
        file = types.TextResourceContents(uri="file:///rows.txt", text="a row\n" * 10_000)
        content = [types.TextContent(text="Many rows."), types.EmbeddedResource(resource=file)]
        return types.CallToolResult(content=content, structured_content={"rows": ["a row"] * 10_000})
    if params.arguments == {"sql": "wrapped"}:
        return types.CallToolResult(content=[types.TextContent(text="[8]")], structured_content={"result": "[8]"})
    if params.arguments == {"sql": "list"}:
        return types.CallToolResult(content=[types.TextContent(text="[8]")], structured_content=[8])
    token = context.request.headers.get("x-token") if context.request else os.environ.get("TOKEN")
    content = [types.TextContent(text=f"{params.name} {params.arguments} {token}")]
    content += [types.ImageContent(data="AAAA", mime_type="image/png")] * (params.name == "picture")
    return types.CallToolResult(content=content, structured_content={"rows": 3})


server = Server("sample", on_list_tools=list_tools, on_call_tool=call_tool, on_subscriptions_listen=ListenHandler(bus))
options = server.create_initialization_options(NotificationOptions(tools_changed=True))


async def serve(streams):
    if ERA == "legacy":
        await serve_loop(server, *streams, lifespan_state={}, init_options=options)
    await server.run(*streams, options)


async def over_stdio():
    if gate := os.environ.get("GATE"):
        with open(gate) as file:
            file.read()
    async with stdio_server() as streams:
        await serve(streams)


async def over_sse(scope, receive, send, sse=SseServerTransport("/messages/")):  # noqa: B008
    if scope["method"] == "POST":
        await sse.handle_post_message(scope, receive, send)
    else:
        async with sse.connect_sse(scope, receive, send) as streams:
            await serve(streams)


if TRANSPORT == "stdio":
    anyio.run(over_stdio)
else:
    import uvicorn

    app = server.streamable_http_app() if TRANSPORT == "http" else over_sse
    uvicorn.run(
        app, fd=int(sys.argv[3]), log_level="error", lifespan="on" if TRANSPORT == "http" else "off", interface="asgi3"
    )
