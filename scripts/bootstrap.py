"""Usage: bootstrap.py VENV LOCK MARK. Builds a locked environment with nothing but the standard library."""

import fcntl
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent


def locked_uv(lock: Path) -> str:
    """uv's own entry in the lock file, hashes included."""
    return re.search(r"(?m)^uv==.*\n(?: +--hash.*\n)+", lock.read_text())[0]


def get_uv(entry: str, scratch: Path) -> str:
    if found := shutil.which("uv"):
        return found
    (scratch / "uv.txt").write_text(entry)
    options = ["--quiet", "--disable-pip-version-check", "--target", scratch / "uv", "-r", scratch / "uv.txt"]
    variables = os.environ | {"PIP_REQUIRE_VIRTUALENV": "0", "PIP_ROOT_USER_ACTION": "ignore", "PIP_USER": "0"}
    subprocess.run([*find_pip(scratch), "install", *options], check=True, env=variables)
    return str(scratch / "uv/bin/uv")


def find_pip(scratch: Path) -> list[object]:
    if succeeds(sys.executable, "-m", "pip", "--version"):
        return [sys.executable, "-m", "pip"]
    if succeeds(sys.executable, "-m", "venv", scratch / "pip"):
        return [scratch / "pip/bin/python", "-m", "pip"]
    # Debian and Ubuntu ship Python with neither pip nor ensurepip. Their pip can be fetched without being root.
    if succeeds("sh", "-c", 'cd "$0" && apt-get download python3-pip-whl && dpkg-deb -x ./*.deb .', scratch):
        return [sys.executable, next(scratch.glob("usr/share/python-wheels/pip-*.whl")) / "pip"]
    sys.exit("error: this Python has no pip. Install pip or uv with your system's package manager.")


def succeeds(*command: object) -> bool:
    return subprocess.run(list(map(str, command)), capture_output=True, check=False).returncode == 0


def build(venv: Path, lock: Path) -> None:
    print(f"Setting up {venv}")
    variables = dict(os.environ)
    if "PIP_INDEX_URL" in variables:
        variables.setdefault("UV_DEFAULT_INDEX", variables["PIP_INDEX_URL"])
    with tempfile.TemporaryDirectory() as scratch:
        uv = get_uv(locked_uv(lock), Path(scratch))
        for step in (
            ["venv", "--allow-existing", "--python", sys.executable, venv],
            ["pip", "sync", "--python", venv, "--compile-bytecode", "--require-hashes", lock],
            ["pip", "install", "--python", venv, "--no-deps", "--editable", ROOT],
        ):
            subprocess.run([uv, "--quiet", *step], check=True, env=variables)


def main(venv: Path, lock: Path, mark: str) -> None:
    venv.mkdir(exist_ok=True)
    marker = venv / ".built-from"
    # A host may start several servers at once.
    with open(venv / ".building", "w") as guard:
        fcntl.flock(guard, fcntl.LOCK_EX)
        if not (marker.exists() and marker.read_text() == mark and (venv / "bin/python").exists()):
            marker.unlink(missing_ok=True)
            build(venv, lock)
            marker.write_text(mark)


if __name__ == "__main__":
    try:
        main(Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3])
    except (OSError, subprocess.CalledProcessError) as error:
        sys.exit(f"error: the environment could not be set up: {error}")
