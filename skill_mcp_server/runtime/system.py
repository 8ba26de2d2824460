"""The machine's programs and libraries: where they are, and how little must be readable for them to work."""

import os
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from glob import glob
from pathlib import Path

from skill_mcp_server.core.paths import inside, real

BASE_PYTHON = os.path.realpath(getattr(sys, "_base_executable", sys.executable))
INSIDE = real(Path(__file__).with_name("inside"))

# Hosts start servers with a bare PATH.
_USUAL_PLACES = (
    *("/opt/homebrew/bin", "/home/linuxbrew/.linuxbrew/bin", "/usr/local/bin", "/usr/bin", "/bin", "~/.local/bin"),
    *("/Applications/LibreOffice.app/Contents/MacOS", "/opt/libreoffice*/program", "/Library/TeX/texbin"),
    *("C:/Program Files/Git/bin", "C:/Program Files/nodejs", "C:/Program Files/LibreOffice/program"),
)
_SYSTEM = (
    *(
        "/usr",
        "/bin",
        "/sbin",
        "/lib",
        "/lib32",
        "/lib64",
        "/nix/store",
        "/opt/libreoffice*",
        "/sys/devices/system/cpu",
    ),
    *("/var/cache/fontconfig", "/var/lib/libreoffice", "/var/lib/texmf", "/var/lib/ghostscript"),
    *("/opt/homebrew", "/home/linuxbrew/.linuxbrew", "/System/Library", "/System/Volumes/Preboot", "/Library/Fonts"),
    *("/Library/Frameworks", "/Library/Developer", "/Applications/LibreOffice.app", "/var/db/timezone", "/var/select"),
)
# The rest of /etc can hold passwords, which matters when the server runs as root.
_IN_ETC = (
    *("ld.so.cache", "ld-musl-*", "alternatives", "passwd", "group", "nsswitch.conf", "localtime", "os-release"),
    *("hosts", "resolv.conf", "services", "protocols", "mime.types", "fonts", "papersize", "chromium*", "perl"),
    *("ssl/certs", "ssl/cert.pem", "ssl/openssl.cnf", "pki/ca-trust", "pki/tls/certs", "pki/tls/cert.pem"),
    *("ca-certificates/extracted", "crypto-policies", "libreoffice", "ImageMagick-*", "java*", "texmf", "R"),
)
_BESIDE_BIN = ("lib", "lib64", "libexec", "share", "Cellar", "versions", "installs", "pyvenv.cfg", "ssl")


@cache
def search_path() -> str:
    """The user's PATH and the usual places, as real folders. A relative entry would search the workspace."""
    usual = (found for place in _USUAL_PLACES for found in glob(os.path.expanduser(place)))
    folders = (real(entry) for entry in (*os.get_exec_path(), *usual) if os.path.isabs(entry) and os.path.isdir(entry))
    home = real(Path.home())
    return os.pathsep.join(dict.fromkeys(str(folder) for folder in folders if not inside(home, folder)))


@cache
def system_paths() -> tuple[Path, ...]:
    """What the launcher and any program need to read."""
    return (*map(real, _system_entries()), *installation_of(Path(BASE_PYTHON).parent), INSIDE)


@cache
def system_links() -> tuple[tuple[str, str], ...]:
    """Those system paths that are links, such as /bin, with where they lead."""
    return tuple((path, os.path.realpath(path)) for path in _system_entries() if os.path.realpath(path) != path)


@cache
def program_paths() -> tuple[Path, ...]:
    """What the user's own programs need to read."""
    folders = {Path(entry) for entry in search_path().split(os.pathsep) if entry and not inside(entry, "/usr/bin")}
    for folder in list(folders):
        with suppress(OSError), os.scandir(folder) as entries:  # pipx and npm install links to programs elsewhere.
            targets = (real(entry.path).parent for entry in entries if entry.is_symlink())
            folders |= {target for target in targets if target.name == "bin"}
    return tuple(path for folder in sorted(folders) for path in installation_of(folder))


def installation_of(programs: Path) -> Iterator[Path]:
    """A folder of programs and the libraries beside it, but never the home folder's own data."""
    home = real(Path.home())
    if inside(home, programs):
        return
    yield programs
    prefix = programs.parent
    if programs.name in ("bin", "shims"):
        names = ("lib",) if inside(home, prefix) or prefix == home / ".local" else _BESIDE_BIN
        beside = (prefix / name for name in names if (prefix / name).exists())
        yield from (real(path) for path in beside if not inside(home, real(path)))


@cache
def _system_entries() -> tuple[str, ...]:
    patterns = (*_SYSTEM, *(f"/etc/{name}" for name in _IN_ETC))
    return tuple(path for pattern in patterns for path in glob(pattern) if os.path.exists(path))


def git_identity() -> dict[str, str]:
    """The user's name and address by `user.name` and `user.email`, where git has them."""
    if not (git := shutil.which("git", path=search_path())):
        return {}
    ask = [git, "config", "--global", "--get-regexp", r"^user\.(name|email)$"]
    lines = os.fsdecode(subprocess.run(ask, input=b"", capture_output=True, check=False).stdout).splitlines()
    return dict(line.partition(" ")[::2] for line in lines)
