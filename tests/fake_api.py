"""A scripted Messages API on loopback. It rejects what the real one rejects."""

import hashlib
import json
import re
import select
import threading
from http.server import BaseHTTPRequestHandler
from typing import NamedTuple

from jsonschema import Draft202012Validator, SchemaError

KEY = "dummy-key-for-tests"


class Reply(NamedTuple):
    content: list
    stop_reason: str
    input_tokens: int = 100
    ending: str = "whole"
    """Or `cut`, `error`, `hang` or `pings`: what happens before the stream's end."""


class Failure(NamedTuple):
    status: int
    kind: str
    message: str = "scripted"


def says(text, stop_reason="end_turn", **more):
    return Reply([{"type": "text", "text": text}], stop_reason, **more)


def uses(*calls, stop_reason="tool_use", **more):
    blocks = [{"type": "tool_use", "name": name, "input": given} for name, given in calls]
    return Reply([{"type": "text", "text": ""}, *blocks], stop_reason, **more)


def signature(request, earlier_messages):
    """Binds a thinking block to all that came before it. Cache marks are no part of that."""
    before = json.dumps([request.get("system"), request.get("tools"), earlier_messages])
    return hashlib.sha256(before.replace(', "cache_control": {"type": "ephemeral"}', "").encode()).hexdigest()


def thinking_faults(request):
    messages = request["messages"]
    for index, message in enumerate(messages):
        for block in message["content"]:
            if block["type"] == "thinking" and block["signature"] != signature(request, messages[:index]):
                yield f"messages.{index}: the thinking block is unsigned, or the messages before it have changed"


def faults(request):
    yield from thinking_faults(request)
    messages, tools = request["messages"], request.get("tools", [])
    if "temperature" in request or not request.get("stream") or messages[0]["role"] != "user":
        yield "unsupported request"
    if json.dumps(request).count('"cache_control"') > 4:
        yield "too many cache marks"
    for tool in tools:
        schema = tool["input_schema"]
        if (
            not re.fullmatch(r"[a-zA-Z0-9_-]{1,64}", tool["name"])
            or [each["name"] for each in tools].count(tool["name"]) > 1
        ):
            yield f"bad tool name {tool['name']}"
        if schema.get("type") != "object" or schema.keys() & {"anyOf", "oneOf", "allOf"}:
            yield "bad top level of input_schema"
        try:
            Draft202012Validator.check_schema(schema)
        except SchemaError:
            yield "invalid input_schema"
    owed = []
    for message in messages:
        blocks = message["content"]
        inner = [part for block in blocks if block["type"] == "tool_result" for part in block["content"]]
        if not blocks or any(block["type"] == "text" and not block["text"].strip() for block in blocks + inner):
            yield "empty content"
        if any(
            part["type"] == "image" and not re.fullmatch("image/(jpeg|png|gif|webp)", part["source"]["media_type"])
            for part in inner
        ):
            yield "unsupported image"
        if [block["tool_use_id"] for block in blocks if block["type"] == "tool_result"] != owed:
            yield "each tool_use needs its tool_result in the next message"
        owed = [block["id"] for block in blocks if block["type"] == "tool_use"]
    if owed:
        yield "tool_use without a result"


class FakeApi:
    def __init__(self):
        self.script, self.requests, self.rejected = [], [], []
        self.hanging, self.hung_up = threading.Event(), threading.Event()

    def handler(self):
        api = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                api.answer(self, json.loads(self.rfile.read(int(self.headers["Content-Length"]))))

            def log_message(self, *_):
                pass

        return Handler

    def results(self, number):
        """The texts of the tool results that ended request `number`."""
        return [block["content"][0]["text"] for block in self.requests[number]["messages"][-1]["content"]]

    def answer(self, http, request):
        self.requests.append(request)
        self.rejected += faults(request)
        if (key := http.headers["X-Api-Key"] or http.headers["Authorization"].removeprefix("Bearer ")) != KEY:
            reply = Failure(401, "authentication_error", f"invalid key {key}")
        elif self.rejected:
            reply = Failure(400, "invalid_request_error", self.rejected[0])
        else:
            reply = self.script.pop(0) if len(self.script) > 1 else self.script[0]
        http.send_response(getattr(reply, "status", 200))
        http.send_header("retry-after-ms", "1")
        http.send_header("Content-Type", "application/json" if isinstance(reply, Failure) else "text/event-stream")
        http.end_headers()
        if isinstance(reply, Failure):
            http.wfile.write(
                json.dumps({"type": "error", "error": {"type": reply.kind, "message": reply.message}}).encode()
            )
            return
        for event in self.events(request, reply):
            http.wfile.write(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n".encode())
        if reply.ending == "hang":
            self.hanging.set()
            http.rfile.read(1)
            self.hung_up.set()
        if reply.ending == "pings":
            while not select.select([http.connection], [], [], 0.02)[0]:
                http.wfile.write(b'event: ping\ndata: {"type": "ping"}\n\n')
            self.hung_up.set()

    def events(self, request, reply):
        usage = {"input_tokens": reply.input_tokens - 10, "cache_read_input_tokens": 10, "output_tokens": 0}
        message = {"id": "msg", "type": "message", "role": "assistant", "model": request["model"], "content": []}
        yield {"type": "message_start", "message": message | {"usage": usage}}
        # The model always thinks first. An answer with no content has ended in mid-thought, before the signature.
        thinking = {"type": "thinking", "thinking": "", "signature": ""}
        yield {"type": "content_block_start", "index": 0, "content_block": thinking}
        yield {"type": "content_block_delta", "index": 0, "delta": {"type": "thinking_delta", "thinking": "Hm."}}
        if reply.content:
            signed = {"type": "signature_delta", "signature": signature(request, request["messages"])}
            yield {"type": "content_block_delta", "index": 0, "delta": signed}
        yield {"type": "content_block_stop", "index": 0}
        for index, block in enumerate(reply.content, start=1):
            if block["type"] == "text":
                start, delta = block | {"text": ""}, {"type": "text_delta", "text": block["text"]}
            else:
                start = block | {"id": f"toolu_{len(self.requests)}_{index}", "input": {}}
                whole = json.dumps(block["input"])
                delta = {
                    "type": "input_json_delta",
                    "partial_json": whole[:-3] if reply.stop_reason == "max_tokens" else whole,
                }
            yield {"type": "content_block_start", "index": index, "content_block": start}
            yield {"type": "content_block_delta", "index": index, "delta": delta}
            yield {"type": "content_block_stop", "index": index}
        if reply.ending == "error":
            yield {"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}}
        elif reply.ending == "whole":
            yield {"type": "message_delta", "delta": {"stop_reason": reply.stop_reason}, "usage": {"output_tokens": 7}}
            yield {"type": "message_stop"}
