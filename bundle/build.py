"""Packs the server as an extension that Claude Desktop installs with one click.

The host brings uv, which fetches a Python and the locked versions of the dependencies at the first start.
"""

import argparse
import json
import re
import zipfile
from pathlib import Path

import tomlkit

from skill_mcp_server import __version__

ROOT = Path(__file__).resolve().parent.parent
# uv would otherwise take the newest Python, for which some dependency may have no wheel yet.
PYTHON_VERSIONS = ">=3.11,<3.15"


def project_file() -> str:
    """Returns pyproject.toml with the locked versions, and without the tools that only developers need."""
    project = tomlkit.parse((ROOT / "pyproject.toml").read_text(encoding="utf-8")).unwrap()
    del project["dependency-groups"], project["project"]["optional-dependencies"]
    project["project"]["requires-python"] = PYTHON_VERSIONS
    locked = re.findall(r"(?m)^(\w\S*==.*?) \\$", (ROOT / "requirements.lock").read_text(encoding="utf-8"))
    project["tool"] = {"hatch": project["tool"]["hatch"], "uv": {"constraint-dependencies": locked}}
    return tomlkit.dumps(project)


def build(output: Path) -> None:
    manifest = json.loads((ROOT / "bundle/manifest.json").read_bytes()) | {"version": __version__}
    output.parent.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(output, "w", zipfile.ZIP_DEFLATED) as bundle:
        bundle.writestr("manifest.json", json.dumps(manifest, indent=2))
        bundle.writestr("pyproject.toml", project_file())
        bundle.write(ROOT / "bundle/start.py", "start.py")
        bundle.write(ROOT / "README.md", "README.md")
        for folder in ("skill_mcp_server", "skills"):
            for path in sorted((ROOT / folder).rglob("*")):
                if path.is_file() and "__pycache__" not in path.parts:
                    bundle.write(path, path.relative_to(ROOT))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "output", nargs="?", type=Path, default=ROOT / "dist", help="a .mcpb file, or its folder (dist)"
    )
    output = parser.parse_args().output
    if output.suffix != ".mcpb":
        output /= "skill-mcp-server.mcpb"
    build(output)
    print(f"Made {output}. Open it with Claude Desktop.")
