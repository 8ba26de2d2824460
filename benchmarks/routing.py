"""What a workflow adds to the tools that it calls, and the gateway to an upstream's call."""

import json
from functools import partial

from benchmarks.harness import FLOOR, Connection, interleaved, ours, report, write_skill

STEPS = 20


def measure(scratch):
    library = scratch / "routed"
    write_skill(library / "plain", {})
    step = {"uses": "load_skill", "if": "name != ''", "with": {"skill": "{{ name }}"}}
    workflow = {"name": "many", "description": "Loads.", "parameters": {"name": {}}, "steps": [step] * STEPS}
    (library / "many.yaml").write_text(json.dumps(workflow))
    upstreams = scratch / "upstreams.json"
    upstreams.write_text(json.dumps({"mcpServers": {"floor": {"command": FLOOR[0], "args": FLOOR[1:]}}}))

    print("Routing")
    with Connection(ours(scratch, library, "--upstream", upstreams)) as server, Connection(FLOOR) as floor:
        through_gateway = partial(server.call, "mcp_floor_nothing")
        whole = partial(server.call, "skill_many", name="plain")
        through_gateway(), whole()
        direct, routed = interleaved([partial(floor.call, "nothing"), through_gateway], 1000)
        report("The floor's call, through the gateway", routed, direct)
        report("A step with two templates, its tool included", f"{interleaved([whole], 50)[0] / STEPS * 1000:.2f} ms")
