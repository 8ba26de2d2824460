"""Lists the least that must be readable for the machine's programs and libraries to work."""

import mimetypes
import os
from collections.abc import Iterator
from contextlib import suppress
from glob import glob
from pathlib import Path

from skill_mcp_server.core.machine import (
    BASE_PYTHON,
    cached_until_an_install,
    developer_tools,
    installation_of,
    search_path,
)
from skill_mcp_server.core.paths import inside, real

INSIDE = real(Path(__file__).with_name("inside"))
CLIENTS = INSIDE / "clients"
HOMEBREW_PREFIXES = ("/opt/homebrew", "/usr/local", "/home/linuxbrew/.linuxbrew")

_SYSTEM = """
    /usr  /bin  /sbin  /lib  /lib32  /lib64  /nix/store  /opt/libreoffice*  /sys/devices/system/cpu
    /opt/google/chrome  /opt/microsoft/msedge
    /var/cache/fontconfig  /var/lib/libreoffice  /var/lib/texmf  /var/lib/ghostscript

    /System/Library  /System/Volumes/Preboot  /System/iOSSupport  /var/db/dyld  /var/db/timezone  /var/select
    /Library/Apple  /Library/Developer  /Library/Fonts  /Library/Frameworks  /Library/Java  /Library/Perl
    /Library/Ruby  /Library/TeX  /Library/Filesystems/NetFSPlugins  /Library/Preferences/Logging
    /Library/Preferences/.GlobalPreferences.plist  /Library/Preferences/com.apple.dt.Xcode.plist
    /Applications/LibreOffice.app  /Applications/Inkscape.app  /Applications/Google?Chrome.app
    /Applications/Microsoft?Edge.app  /Applications/Chromium.app
""".split()
# The rest of /etc can hold passwords, which matters when the server runs as root. Landlock and Seatbelt let code see
# that a file exists, so one that a library opens whenever it exists has to be here.
_IN_ETC = """
    ld.so.cache  ld-musl-*  alternatives  passwd  group  nsswitch.conf  localtime  timezone  *-release  debian_version
    hosts  resolv.conf  services  protocols  mailcap  magic  zshenv  fonts  papersize  chromium*  perl
    ssl/certs  ssl/cert.pem  ssl/openssl.cnf  pki/ca-trust  pki/tls/certs  pki/tls/cert.pem
    ca-certificates/extracted  crypto-policies  libreoffice  ImageMagick-*  java*  texmf  R  matplotlibrc
""".split()
# Homebrew keeps databases in `var` and their passwords in `etc`. Programs need only these parts of the two.
_CLOSED_IN_HOMEBREW = ("var", "etc")
_OPEN_IN_HOMEBREW = """
    etc/ca-certificates  etc/openssl*/cert.pem  etc/openssl*/certs  etc/openssl*/openssl.cnf  etc/gnutls/cert.pem
    etc/fonts  etc/ImageMagick-*  var/cache/fontconfig
""".split()


@cached_until_an_install
def system_paths() -> tuple[Path, ...]:
    """Returns what the launcher and any program need to read."""
    paths = [real(entry) for entry in _system_entries()]
    if tools := developer_tools():
        # Xcode's tools load frameworks from all over its application.
        paths.append(next((folder for folder in tools.parents if folder.suffix == ".app"), tools))
    return (*paths, *installation_of(Path(BASE_PYTHON).parent), INSIDE)


@cached_until_an_install
def system_links() -> tuple[tuple[str, str], ...]:
    """Returns those system paths that are links, such as /bin, with where they lead."""
    return tuple((path, os.path.realpath(path)) for path in _system_entries() if os.path.realpath(path) != path)


@cached_until_an_install
def program_paths() -> tuple[Path, ...]:
    """Returns what the user's own programs need to read."""
    folders = {Path(entry) for entry in search_path().split(os.pathsep) if entry and not inside(entry, "/usr/bin")}
    for folder in list(folders):
        with suppress(OSError), os.scandir(folder) as entries:  # pipx and npm install links to programs elsewhere.
            targets = {Path(os.path.realpath(entry.path)).parent for entry in entries if entry.is_symlink()}
            folders |= {real(target) for target in targets if target.name == "bin"}
    return tuple(path for folder in sorted(folders) for path in installation_of(folder))


@cached_until_an_install
def index_settings() -> tuple[Path, ...]:
    """Returns the files among the programs in which npm and pip may keep the operator's logins."""
    prefixes = {Path(folder).parent for folder in search_path().split(os.pathsep)}
    files = [prefix / name for prefix in prefixes for name in ("etc/npmrc", "pip.conf")]
    return tuple(real(file) for file in files if os.path.isfile(file))


@cached_until_an_install
def _system_entries() -> tuple[str, ...]:
    homebrews = [prefix for prefix in HOMEBREW_PREFIXES if os.path.isdir(f"{prefix}/Cellar")]
    closed = [f"{prefix}/{name}" for prefix in homebrews for name in _CLOSED_IN_HOMEBREW]
    entries: list[str] = []
    for pattern in (*_SYSTEM, *homebrews):
        for path in glob(pattern):
            entries += _without(path, closed)

    patterns = [f"/etc/{name}" for name in _IN_ETC] + [str(path) for path in mimetypes.knownfiles]
    patterns += [f"{prefix}/{name}" for prefix in homebrews for name in _OPEN_IN_HOMEBREW]
    for pattern in patterns:
        entries += glob(pattern)
    return tuple(path for path in dict.fromkeys(entries) if os.path.exists(path))


def _without(path: str, closed: list[str]) -> Iterator[str]:
    """Yields paths that together cover all of `path` but the `closed` folders."""
    if path in closed:
        return
    if not any(inside(folder, path) for folder in closed):
        yield path
        return
    with suppress(OSError):
        for name in sorted(os.listdir(path)):
            entry = os.path.join(path, name)
            if not os.path.islink(entry):  # It could lead anywhere.
                yield from _without(entry, closed)
