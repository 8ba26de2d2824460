"""An upstream that sends whatever it is told to: `raw_server.py FILE`, where the file holds its tools as JSON text.

A call's result is the JSON text in its argument `result`. Without one, it names the tool and the variables `T_*`.
"""

import json
import os
import sys
from pathlib import Path

HELLO = {"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}, "serverInfo": {"name": "raw", "version": "1"}}


def result_of(request):
    match request["method"]:
        case "initialize":
            return json.dumps(HELLO)
        case "tools/list":
            return f'{{"tools": {Path(sys.argv[1]).read_text()}}}'
        case "tools/call":
            variables = {name: value for name, value in os.environ.items() if name.startswith("T_")}
            text = json.dumps({"ran": request["params"]["name"], **variables})
            plain = json.dumps({"content": [{"type": "text", "text": text}]})
            return request["params"].get("arguments", {}).get("result", plain)


for line in sys.stdin:
    request = json.loads(line)
    if "id" in request:
        result = result_of(request)
        reply = f'"result": {result}' if result else '"error": {"code": -32601, "message": "Unknown method."}'
        print(f'{{"jsonrpc": "2.0", "id": {json.dumps(request["id"])}, {reply}}}', flush=True)
