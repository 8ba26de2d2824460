"""Finds the packages and programs that a run lacked.

A program in the server's table has a stub, which reports its own failure. Any other shows only in the output.
"""

import re
from collections.abc import Iterator

from skill_mcp_server.execution.diagnosis.evidence import Evidence, Finding
from skill_mcp_server.packages.program_table import missing_programs, not_installed
from skill_mcp_server.permissions.rights import ModelCode

_MISSING_MODULE = re.compile(r"No module named '?(\w+)|Cannot find (?:module|package) '(@?\w[\w./-]*)'")
_MISSING_PROGRAM = re.compile(r"([\w.+-]{1,50}): (?:command )?not found|spawn(?:Sync)? ([\w.+-]+) ENOENT")
_NO_SUCH_FILE = re.compile(r"No such file or directory: '([\w.+-]+)'")


def missing_package(evidence: Evidence, *, may_install: bool, runs_model_code: bool) -> Iterator[Finding]:
    """Names the last module that could not be imported, and a way to get it that works on this server."""
    mentions = _MISSING_MODULE.findall(evidence.output)
    if not evidence.failed or not mentions:
        return
    python_module, node_package = mentions[-1]
    if node_package:
        command, manifest = "npm install -g PACKAGE", "package.json"
    else:
        command, manifest = "pip install PACKAGE", "requirements.txt"
    lack = f"No installed package provides {python_module or node_package}."
    # A module's name need not be its package's, and a guess could be a stranger's package.
    advice = f"Call run_skill_code with the bash code `{command}`, naming the package that has it, and try again."

    if not may_install:
        yield f"{lack} The server has --no-install, so its operator has to run `prepare`."
    elif not runs_model_code:
        yield f"{lack} The skill's author has to declare one in its {manifest}."
    elif evidence.context.is_kept_from_model_code:
        why = "This skill's scripts hold rights that your code lacks, so they do not use what that installs."
        reason = "The AI model wants to install a package that a script lacks."
        yield evidence.context.denial([ModelCode()], evidence=f"{lack} {why} Once allowed: {advice}", reason=reason)
    else:
        yield f"{lack} {advice}"


def uninstalled_programs(evidence: Evidence, *, may_install: bool) -> Iterator[str]:
    """Names the programs that a shell, Node or Python could not start."""
    output = evidence.output
    names = [in_shell or in_node for in_shell, in_node in _MISSING_PROGRAM.findall(output)]
    if "subprocess.py" in output:
        names += _NO_SUCH_FILE.findall(output)
    if not evidence.failed:  # A good run may say "not found" of anything.
        names = [name for name in names if f"{name}: command not found" in output]
    for name in missing_programs(names, may_install=may_install):
        yield not_installed(name)
