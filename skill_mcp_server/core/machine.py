"""Finds the machine's own Python and programs."""

import os
import subprocess
import sys
from collections.abc import Callable, Hashable, Iterator
from functools import lru_cache, wraps
from glob import glob
from pathlib import Path
from typing import TypeVar

from skill_mcp_server.core.files import stamp
from skill_mcp_server.core.paths import inside, real
from skill_mcp_server.core.programs import find_program

BASE_PYTHON = str(real(getattr(sys, "_base_executable", sys.executable)))
# Each is a link to the developer tools that `xcode-select` has chosen.
XCODE_LINKS = ("/var/select/developer_dir", "/var/db/xcode_select_link")
# Hosts start servers with a bare PATH.
_USUAL_PLACES = """
    /opt/homebrew/bin  /home/linuxbrew/.linuxbrew/bin  /usr/local/bin  /usr/bin  /bin  ~/.local/bin
    /Applications/LibreOffice.app/Contents/MacOS  /opt/libreoffice*/program  /Library/TeX/texbin
    /Applications/Inkscape.app/Contents/MacOS  /usr/local/share/dotnet
""".split()
_USUAL_ON_WINDOWS = (
    "%ProgramFiles%/Git/bin",
    "%LOCALAPPDATA%/Programs/Git/bin",
    "%ProgramFiles%/nodejs",
    "%ProgramFiles%/LibreOffice/program",
    "%ProgramFiles%/Inkscape/bin",
    "%ProgramFiles%/dotnet",
    "%LOCALAPPDATA%/Programs/MiKTeX/miktex/bin/x64",
)
_BESIDE_BIN = """
    lib  lib64  libexec  include  share  Cellar  versions  installs  pyvenv.cfg  ssl  Frameworks  Resources  Python
""".split()

# Ubuntu's `chromium-browser` only starts a snap, which no sandbox can.
_BROWSERS = (
    "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome",
    "/Applications/Microsoft Edge.app/Contents/MacOS/Microsoft Edge",
    "/Applications/Chromium.app/Contents/MacOS/Chromium",
    "%ProgramFiles%/Google/Chrome/Application/chrome.exe",
    "%LOCALAPPDATA%/Google/Chrome/Application/chrome.exe",
    "%ProgramFiles(x86)%/Microsoft/Edge/Application/msedge.exe",
    "/opt/google/chrome/chrome",
    "/opt/microsoft/msedge/msedge",
    "/usr/lib/chromium/chromium",
    "/usr/lib64/chromium-browser/chromium-browser",
)
_CHANGED_BY_INSTALLS = ("/Applications", "/Library", "/opt", "/etc", "/var/lib")

T = TypeVar("T")


def cached_until_an_install(function: Callable[[], T]) -> Callable[[], T]:
    """Keeps what `function` has found out about the machine, until a folder that programs are put in changes."""

    @lru_cache(maxsize=1)
    def for_version(_version: Hashable) -> T:
        return function()

    @wraps(function)
    def current() -> T:
        places = [*os.get_exec_path(), *_usual_places(), *_CHANGED_BY_INSTALLS]
        return for_version(tuple((place, stamp(place)) for place in places))

    return current


@cached_until_an_install
def search_path() -> str:
    """Returns the user's PATH and the usual places, as real folders. A relative entry would search the workspace."""
    entries = [*os.get_exec_path(), *_usual_places()]
    if (tools := developer_tools()) and "/usr/bin" in entries:
        # Apple's git and make in /usr/bin only look for these, with a cache that code may not write.
        entries.insert(entries.index("/usr/bin"), str(tools / "usr/bin"))
    folders = [real(entry) for entry in entries if os.path.isabs(entry) and os.path.isdir(entry)]
    home = real(Path.home())
    return os.pathsep.join(dict.fromkeys(str(folder) for folder in folders if not inside(home, folder)))


def own_browser() -> Path | None:
    """Returns the user's Chrome, Edge or Chromium."""
    for place in map(os.path.expandvars, _BROWSERS):
        if os.path.isabs(place) and os.path.isfile(place):
            return real(place)
    for name in ("google-chrome", "microsoft-edge", "chromium"):
        if (program := find_program(name, search_path())) and real(program).name != "snap":
            return real(program)
    return None


def installation_of(programs: Path) -> Iterator[Path]:
    """Yields a folder of programs and the libraries beside it, but never the home folder's own data."""
    home = real(Path.home())
    if inside(home, programs):
        return
    yield programs
    prefix = programs.parent
    if programs.name in ("bin", "shims"):
        names = ["lib"] if inside(home, prefix) or prefix == home / ".local" else _BESIDE_BIN
        beside = (prefix / name for name in names if (prefix / name).exists())
        yield from (real(path) for path in beside if not inside(home, real(path)))


def git_identity() -> dict[str, str]:
    """Returns the user's name and address by `user.name` and `user.email`, where git has them."""
    if not (git := find_program("git", search_path())):
        return {}
    ask = [git, "config", "--global", "--get-regexp", r"^user\.(name|email)$"]
    lines = os.fsdecode(subprocess.run(ask, input=b"", capture_output=True, check=False).stdout).splitlines()
    return dict(line.partition(" ")[::2] for line in lines)


def _usual_places() -> list[str]:
    if sys.platform == "win32":
        places = [os.path.expandvars(place) for place in _USUAL_ON_WINDOWS]
        if git := find_program("git"):  # Git's installer puts its `cmd` folder on the PATH, but bash is in `bin`.
            places.insert(0, str(Path(git).parent.parent / "bin"))
        return places
    return [found for place in _USUAL_PLACES for found in glob(os.path.expanduser(place))]


def developer_tools() -> Path | None:
    return next((real(link) for link in XCODE_LINKS if os.path.isdir(link)), None)
