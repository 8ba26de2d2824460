"""What the sandbox and the router add to running code."""

import subprocess
import sys
from functools import partial

from benchmarks.harness import FLOOR, Connection, interleaved, ours, report, timed, write_adder, write_skill

BUSY = "import time\nend = time.time() + 5\nwhile time.time() < end: pass"


def measure(scratch):
    library = scratch / "runnable"
    write_skill(library / "scripts", {"empty.py": "", "busy.py": BUSY})
    write_adder(library / "functions")
    bare = partial(subprocess.run, [sys.executable, "-I", "-S", "-c", "import site"], check=True)
    for sandbox in ("bubblewrap", "landlock"):
        print(f"Running code under {sandbox}")
        with Connection(ours(scratch, library, "--sandbox", sandbox)) as server, Connection(FLOOR) as floor:
            function = partial(
                server.call, "call_skill_function", skill="functions", function="add", arguments={"a": 1}
            )
            script = partial(server.call, "run_skill_script", skill="scripts", script="empty.py")
            function()
            base, call = interleaved([partial(floor.call, "nothing"), function], 500)
            report("A warm function call", call, base)
            unconfined, confined = interleaved([bare, script], 40)
            report("A script, beyond running it bare", f"{(confined - unconfined) * 1000:.0f} ms")

            busy = {"name": "run_skill_script", "arguments": {"skill": "scripts", "script": "busy.py"}}
            runs = [server.send("tools/call", busy) for _ in range(4)]
            pings = [timed(partial(server.request, "ping")) for _ in range(2000)]
            report("The slowest ping while four scripts run", f"{max(pings) * 1000:.0f} ms")
            for run in runs:
                server.receive(run)
