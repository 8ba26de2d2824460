"""Usage: sandbox_exec.py -p PROFILE [-DNAME=VALUE]... -- COMMAND...

Stands in for macOS's `sandbox-exec` on Linux. It reads the profile by Seatbelt's rules, and enforces what that allows of
files and the network: with Landlock, and with mounts where a folder has less than the one above it. As on macOS, code
can see which files exist. It cannot show that macOS accepts the profile, or what Mach services and sysctls programs need.
"""

import os
import re
import shutil
import sys
from fnmatch import fnmatchcase
from pathlib import Path

CONFINE = """
import _socket, _thread, ast, os, sys
sys.path.append(sys.argv[1])
from inside.kernel import confine
from inside.network import send_descriptor
from inside.supervisor import Supervisor
network = sys.argv[3]
if network[0].isdecimal():  # These are the ports that may be reached.
    own_end, childs_end = _socket.socketpair()
    if child := os.fork():
        _thread.start_new_thread(Supervisor({int(port): int(port) for port in network.split()}).serve, (own_end,))
        code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        os._exit(code if code >= 0 else 128 - code)
    send_descriptor(childs_end, confine(ast.literal_eval(sys.argv[2]), net=False, proxy=True))
else:
    confine(ast.literal_eval(sys.argv[2]), net=network == "True")
os.execv(sys.argv[4], sys.argv[4:])
"""


class Profile:
    def __init__(self, arguments):
        """`arguments` are those of `sandbox-exec`."""
        end = arguments.index("--")
        assert arguments[0] == "-p"
        self.command = arguments[end + 1 :]
        parameters = dict(word.removeprefix("-D").split("=", 1) for word in arguments[2:end])
        version, *forms = _parse(arguments[1], parameters)
        assert version == ["version", "1"]
        self.rules = []
        for action, *parts in forms:
            assert action in ("allow", "deny")
            operations = [part for part in parts if isinstance(part, str)]
            self.rules.append((action == "allow", operations, [part for part in parts if isinstance(part, list)]))

    def allows(self, operation, subject=""):
        """A rule that names the operation beats one with a wildcard. Among equals, the last one wins."""
        for names_it in (
            lambda name: name == operation,
            lambda name: fnmatchcase(operation, name),
            lambda name: name == "default",
        ):
            for allowed, operations, filters in reversed(self.rules):
                if any(map(names_it, operations)) and (not filters or any(_matches(each, subject) for each in filters)):
                    return allowed
        raise AssertionError("The profile has no default.")

    def paths(self):
        named = {each[1] for _, _, filters in self.rules for each in filters if each[0] in ("subpath", "literal")}
        return sorted((path for path in named if os.path.exists(path) and path not in ("/", "/dev/fd")), key=len)

    def access(self, path):
        subject = f"{path}/any" if os.path.isdir(path) else path
        if not self.allows("file-read-data", subject):
            return "hidden"
        return "write" if self.allows("file-write-data", subject) else "read"


def _parse(text, parameters):
    stack = [[]]
    for token in re.findall(r'"[^"]*"|;.*|[()]|[^\s()]+', text):
        if token == "(":
            stack.append([])
        elif token == ")":
            form = stack.pop()
            stack[-1].append(parameters[form[1]] if form[0] == "param" else form)
        elif not token.startswith(";"):
            stack[-1].append(token.strip('"'))
    [forms] = stack
    return forms


def _matches(condition, subject):
    kind, *_, value = condition
    if kind == "subpath":
        return f"{subject}/".startswith(f"{value.rstrip('/')}/")
    if kind.endswith("prefix"):
        return subject.startswith(value)
    return subject == value


def main():
    profile = Profile(sys.argv[1:])
    rules, mounts, sealed, open_folders = [], [], [], []
    for path in profile.paths():
        access = profile.access(path)
        # Landlock cannot take back below a folder what it gave to the folder.
        nested = any(path.startswith(f"{folder}/") for folder in open_folders)
        if access != "hidden":
            rules.append((os.fsencode(path), access))
            open_folders.append(path)
        if not nested or os.path.islink(path):
            continue
        if access == "read":
            mounts += ["--ro-bind", path, path]
        elif access == "write":
            is_pinned = not profile.allows("file-write-unlink", path)
            mounts += ["--bind", path, path] if is_pinned or profile.access(os.path.dirname(path)) != "write" else []
        elif os.path.isdir(path):
            mounts += ["--tmpfs", path]
            sealed += ["--remount-ro", path]
        else:
            mounts += ["--ro-bind", os.devnull, path]
    if profile.allows("ipc-posix-sem"):
        rules.append((b"/dev/shm", "shared-memory"))

    inside = str(next(Path(__file__).resolve().parents[2].glob("skill_mcp_server/*/inside")).parent)
    ports = []
    for allowed, operations, filters in profile.rules:
        if allowed and "network-outbound" in operations and filters[0][-1].startswith("localhost:"):
            ports.append(filters[0][-1].removeprefix("localhost:"))
    network = " ".join(ports) or str(profile.allows("network-outbound", "*:*"))
    confine = [sys.executable, "-I", "-S", "-c", CONFINE, inside, repr(rules), network]
    os.execv(
        shutil.which("bwrap", path=os.defpath),
        ["bwrap", "--dev-bind", "/", "/", *mounts, *sealed, "--", *confine, *profile.command],
    )


if __name__ == "__main__":
    main()
