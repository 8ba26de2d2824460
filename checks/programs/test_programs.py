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
START = 'timeout 300 "${{PATH##*:}}"/../[fp]*/{0} --version </dev/null; c=$?; [ $c -lt 124 -o $c = 255 ] || exit 1'


def exit_code_of(code, root):
    call = ["call", "run_skill_code", "skill=data-analyst", "language=bash", f"code={code}"]
    folders = [f"--{name}={root / name}" for name in ("cache-dir", "state-dir", "workspace")]
    return subprocess.call([Path(sys.executable).with_name("skill-mcp-server"), *call, *folders])


@pytest.mark.timeout(900)
@pytest.mark.parametrize("package", COMMANDS)
def test_it_arrives_and_starts(package, tmp_path_factory):
    assert exit_code_of("\n".join(map(START.format, COMMANDS[package])), tmp_path_factory.getbasetemp()) == 0


@pytest.mark.parametrize(
    "code",
    [
        """"${PATH##*:}/node" -e 'fetch(process.env.npm_config_registry + "semver").then((r) => r.json())'""",
        """uv run --no-project --python 3.13 python -c 'import sys; assert sys.version_info[:2] == (3, 13)'""",
    ],
)
def test_the_newest_node_and_another_python_work_in_a_sandbox(code, tmp_path_factory):
    assert exit_code_of(code, tmp_path_factory.getbasetemp()) == 0
