import argparse
import compileall
import json
import tempfile
from pathlib import Path

import skill_mcp_server
from benchmarks import adding, crowd, endurance, library, network, routing, running, serving, workspace

PARTS = ("serving", "running", "workspace", "network", "routing", "adding", "endurance", "crowd")

parser = argparse.ArgumentParser(prog="python -m benchmarks", description="Measures the server, as ratios in one run.")
parser.add_argument("--only", action="append", choices=PARTS)
parser.add_argument("--skills", type=Path, help="a folder of skills (default: generated ones)")
parser.add_argument("--generate", type=int, default=1638, metavar="N", help="how many to generate")
parser.add_argument("--queries", type=Path, help='JSON lines with a "query" each (default: generated ones)')
parser.add_argument("--peers", action="store_true", help="install other skill servers, and measure them too")
options = parser.parse_args()
parts = options.only or PARTS

# An installed copy has its bytecode, as the floor's SDK does. A checkout may not, and would start 0.4 s later.
compileall.compile_dir(Path(skill_mcp_server.__file__).parent, quiet=1)

with tempfile.TemporaryDirectory() as name:
    scratch = Path(name).resolve()
    skills = scratch / "skills"
    if options.skills:
        library.copy_of(options.skills, skills)
        queries = [folder.name.replace("-", " ") for folder in sorted(skills.iterdir())[:300]]
    else:
        queries = library.generate(skills, options.generate)
    if options.queries:
        queries = [json.loads(line)["query"] for line in options.queries.read_text().splitlines()]
    library.age(skills)
    if "serving" in parts:
        serving.measure(scratch, skills, library.typical(skills), queries, options.peers)
    if "running" in parts:
        running.measure(scratch)
    if "workspace" in parts:
        workspace.measure(scratch)
    if "network" in parts:
        network.measure(scratch)
    if "routing" in parts:
        routing.measure(scratch)
    if "adding" in parts:
        adding.measure(scratch, skills)
    if "endurance" in parts:
        endurance.measure(scratch, skills, queries)
    if "crowd" in parts:
        crowd.measure(scratch, skills, library.typical(skills))
