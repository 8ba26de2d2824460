"""Has each package of the table arrive from conda-forge in a sandbox, and starts its commands."""

import subprocess
import sys
from collections import defaultdict
from pathlib import Path

import pytest

from skill_mcp_server.packages.program_table import program_table

COMMANDS = defaultdict(list)
for command, package in program_table().packages.items():
    COMMANDS[package].append(command)

# The stubs lie last on the PATH. Not every program knows --version, but one that cannot start exits with 126 or more.
START = 'timeout 300 "${{PATH##*:}}/{0}" --version </dev/null; code=$?; [ $code -lt 124 -o $code = 255 ] || exit 1'


@pytest.mark.timeout(900)
@pytest.mark.parametrize("package", COMMANDS)
def test_it_arrives_and_starts(package, tmp_path_factory):
    root = tmp_path_factory.getbasetemp()
    code = "\n".join(map(START.format, COMMANDS[package]))
    call = ["call", "run_skill_code", "skill=data-analyst", "language=bash", f"code={code}"]
    folders = [f"--{name}={root / name}" for name in ("cache-dir", "state-dir", "workspace")]
    done = subprocess.run([Path(sys.executable).with_name("skill-mcp-server"), *call, *folders], check=False)
    assert done.returncode == 0
