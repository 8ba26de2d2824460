"""A scripted model on loopback that speaks Anthropic Messages, OpenAI Responses and Gemini.

A script is a list of steps. A step is `(tool, arguments)`, where `tool` is the end of a tool's name, or a function of
the request that returns such a pair (or None, to go on to the next step). After the last step the model says DONE.
"""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

DONE = "SCRIPT-DONE"


class Model(ThreadingHTTPServer):
    def __init__(self, steps, prefix=""):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.steps, self.prefix = list(steps), prefix
        self.turns = []  # The requests that offered tools: the conversation itself.
        self.others = []  # Titles, routers, token counts.
        self.url = f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def next_call(self, path, body):
        """(namespace, name, arguments), or None for the closing words."""
        if not offered(body) or "format" in body.get("text", {}):  # Codex asks for a title with its tools attached.
            self.others.append({"path": path, "body": body})
            return None
        self.turns.append(body)
        while self.steps:
            step = self.steps.pop(0)
            if callable(step):
                step = step(body)
            if step:
                tool, arguments = step
                named = [each for each in offered(body) if each[1] == tool or each[1].endswith(f"_{tool}")]
                named.sort(key=lambda each: len(each[1]))
                return (*(named[0] if named else (None, self.prefix + tool)), arguments)
        return None

    def handle_error(self, request, address):
        """Hosts drop connections when they exit."""


def offered(body):
    """(namespace, name) of each tool that the request offers, also those that a tool search has added."""
    tools = list(body.get("tools") or [])
    for item in body.get("input") or []:
        tools += item.get("tools") or [] if isinstance(item, dict) else []
    names = []
    for tool in tools:
        inner = tool.get("functionDeclarations") or tool.get("tools")
        if inner:
            names += [(tool.get("name"), each["name"]) for each in inner]
        else:
            names.append((None, tool.get("name") or tool.get("type") or ""))
    return names


def _anthropic(call, number, body):
    block = {"type": "tool_use", "id": f"toolu_{number}", "name": call[1], "input": {}} if call else None
    delta = {"type": "input_json_delta", "partial_json": json.dumps(call[2])} if call else None
    usage = {"input_tokens": 10, "output_tokens": 1}
    message = {"id": f"msg_{number}", "type": "message", "role": "assistant", "model": body["model"], "usage": usage}
    if not body.get("stream"):
        return message | {"content": [{"type": "text", "text": DONE}], "stop_reason": "end_turn"}
    return [
        {"type": "message_start", "message": message | {"content": []}},
        {"type": "content_block_start", "index": 0, "content_block": block or {"type": "text", "text": ""}},
        {"type": "content_block_delta", "index": 0, "delta": delta or {"type": "text_delta", "text": DONE}},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": "tool_use" if call else "end_turn"}, "usage": usage},
        {"type": "message_stop"},
    ]


def _responses(call, number, body):
    ids = {"id": f"item_{number}", "call_id": f"call_{number}"}
    if call is None:
        item = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": DONE}]}
    elif call[1] == "tool_search":
        item = {"type": "tool_search_call", "execution": "client", "arguments": call[2], **ids}
    elif isinstance(call[2], str):
        item = {"type": "custom_tool_call", "name": call[1], "input": call[2], **ids}
    else:
        item = {"type": "function_call", "name": call[1], "arguments": json.dumps(call[2]), **ids}
    if call and call[0]:
        item["namespace"] = call[0]
    usage = {"input_tokens": 10, "output_tokens": 1, "total_tokens": 11}
    return [
        {"type": "response.created", "response": {"id": f"resp_{number}"}},
        {"type": "response.output_item.done", "output_index": 0, "item": item},
        {"type": "response.completed", "response": {"id": f"resp_{number}", "usage": usage}},
    ]


def _gemini(call, number, body):
    part = {"functionCall": {"name": call[1], "args": call[2]}} if call else {"text": DONE}
    usage = {"promptTokenCount": 10, "candidatesTokenCount": 1, "totalTokenCount": 11}
    return [
        {
            "candidates": [{"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}],
            "usageMetadata": usage,
        }
    ]


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.others.append({"path": self.path})
        self.send_error(404)

    def do_HEAD(self):
        self.do_GET()

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if "count_tokens" in self.path or "countTokens" in self.path:
            tokens = len(json.dumps(body)) // 4  # An estimate: a host that counts may cut elsewhere with a real model.
            self.server.others.append({"path": self.path, "tokens": tokens})
            self._send({"input_tokens": tokens, "totalTokens": tokens})
            return
        form = _anthropic if "/messages" in self.path else _responses if "/responses" in self.path else _gemini
        call = self.server.next_call(self.path, body)
        answer = form(call, len(self.server.turns), body)
        self._send(answer[0] if ":generateContent" in self.path else answer)

    def _send(self, answer):
        if isinstance(answer, list):
            lines = (f"event: {each['type']}\n" if "type" in each else "" for each in answer)
            kind, text = (
                "text/event-stream",
                "".join(f"{a}data: {json.dumps(b)}\n\n" for a, b in zip(lines, answer, strict=True)),
            )
        else:
            kind, text = "application/json", json.dumps(answer)
        self.send_response(200)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(text.encode())))
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, *arguments):
        pass


def results(body):
    """(text, [base64 of each image]) of each tool result in a request, in order."""
    found = []
    for item in body.get("input") or []:
        if item.get("type", "").endswith("call_output"):
            found.append(_flatten(item["output"]))
    for message in body.get("messages") or []:
        blocks = message["content"] if isinstance(message["content"], list) else []
        found += [_flatten(each.get("content", "")) for each in blocks if each["type"] == "tool_result"]
    for part in (part for content in body.get("contents") or [] for part in content["parts"]):
        if answer := part.get("functionResponse"):
            images = [each["inlineData"]["data"] for each in answer.get("parts") or []]
            found.append(("\n".join(map(str, answer["response"].values())), images))
        elif "inlineData" in part and found:
            found[-1][1].append(part["inlineData"]["data"])
    return found


def _flatten(content):
    if isinstance(content, str):
        return content, []
    images = [each["source"]["data"] for each in content if each["type"] == "image"]
    images += [each["image_url"].partition(",")[2] for each in content if each["type"] == "input_image"]
    return "\n".join(each["text"] for each in content if "text" in each), images
