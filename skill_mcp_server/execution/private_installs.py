"""Sets up the lasting place, private to one skill and workspace, into which its code installs packages."""

import os
import re
import sys
from contextlib import suppress
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Self

from skill_mcp_server.core.cache import discard
from skill_mcp_server.core.errors import Error
from skill_mcp_server.core.guard import Confined
from skill_mcp_server.core.paths import real
from skill_mcp_server.execution.context import RunContext
from skill_mcp_server.packages.ecosystem import Environment

_ON_WINDOWS = sys.platform == "win32"
_VERSION = re.compile(r"^version(?:_info)? = (\d+\.\d+)", re.MULTILINE)
_FIXED_VARIABLES = {
    # The machine's own settings may hold logins, or name an index that code cannot reach.
    "PIP_CONFIG_FILE": os.devnull,
    "UV_NO_SYSTEM_CONFIG": "1",
    "PIP_NO_CACHE_DIR": "1",
    "PIP_DISABLE_PIP_VERSION_CHECK": "1",
    "PIP_ROOT_USER_ACTION": "ignore",
    "PIP_NO_INPUT": "1",
    "UV_LINK_MODE": "copy",  # No hard link leads from one of a sandbox's folders to another.
    "npm_config_audit": "false",
    "npm_config_fund": "false",
    "npm_config_update_notifier": "false",
    "pnpm_config_update_notifier": "false",
    "pnpm_config_dangerously_allow_all_builds": "true",  # It would ask, and the sandbox confines them anyway.
    "YARN_UNSAFE_HTTP_WHITELIST": "127.0.0.1",
    "PUPPETEER_SKIP_DOWNLOAD": "true",
    "PLAYWRIGHT_SKIP_BROWSER_DOWNLOAD": "1",
}
_REGISTRY_VARIABLES = """
    npm_config_registry  pnpm_config_registry  YARN_REGISTRY  YARN_NPM_REGISTRY_SERVER  BUN_CONFIG_REGISTRY
""".split()


def pip_folder() -> Path:
    """Returns the folder that holds the server's own pip, which every run borrows."""
    spec = find_spec("pip")
    if spec is None or spec.origin is None:
        raise Error("The server's installation lacks pip. Install the server again.")
    return real(spec.origin).parent.parent


@dataclass(frozen=True, kw_only=True)
class PrivateInstalls:
    """Lies over the shared environments: code finds a package here first, and then there."""

    folder: Path
    shared_python: Path
    """The virtual environment with what the skill declares."""
    python_settings: str
    """Its `pyvenv.cfg`."""

    @classmethod
    def of(cls, context: RunContext, *, shared_python: Path) -> Self:
        name = "installed-by-scripts" if context.is_kept_from_model_code else "installed"
        settings = (shared_python / "pyvenv.cfg").read_text(encoding="utf-8")
        return cls(folder=context.private_folder / name, shared_python=shared_python, python_settings=settings)

    @property
    def programs(self) -> list[Path]:
        """Returns its folders for the PATH."""
        folders = [self._python_programs, self.folder / "node/node_modules/.bin", self.folder / "bin"]
        return [*folders, self.folder] if _ON_WINDOWS else folders

    @property
    def node_modules(self) -> list[Path]:
        return [
            self.folder / "node/node_modules",
            self.folder / ("node_modules" if _ON_WINDOWS else "lib/node_modules"),
        ]

    def variables(self, *, relay_url: str) -> dict[str, str]:
        folders = {
            "SKILL_INSTALLS": self.folder,
            "SKILL_PIP_FOLDER": pip_folder(),
            "SKILL_PYTHON_PACKAGES": self._site_packages(self.shared_python),
            "VIRTUAL_ENV": self._python,
            "UV_CACHE_DIR": self.folder / "cache/uv",
            "UV_TOOL_DIR": self.folder / "tools",
            "UV_TOOL_BIN_DIR": self.folder / "bin",
            "UV_PYTHON_INSTALL_DIR": self.folder / "pythons",
            "npm_config_prefix": self.folder,
            "npm_config_cache": self.folder / "cache/npm",
            "PNPM_HOME": self.folder,
            "pnpm_config_global_bin_dir": self.folder / "bin",
            "pnpm_config_store_dir": self.folder / "cache/pnpm",
            "BUN_INSTALL": self.folder,
            "PLAYWRIGHT_BROWSERS_PATH": self.folder / "browsers",
        }
        variables = _FIXED_VARIABLES | {name: str(path) for name, path in folders.items()}
        # `uv add` would write UV_DEFAULT_INDEX into the project's pyproject.toml.
        variables |= dict.fromkeys(("PIP_INDEX_URL", "UV_INDEX_URL"), f"{relay_url}/-/python/simple")
        variables |= dict.fromkeys(_REGISTRY_VARIABLES, f"{relay_url}/")
        if not _ON_WINDOWS:  # There the two spellings of a name are one variable.
            variables["NPM_CONFIG_REGISTRY"] = f"{relay_url}/"
        return variables | {"COREPACK_NPM_REGISTRY": relay_url}

    def prepare(self) -> None:
        """Makes or mends the virtual environment. Code can change all that is in there, so no link is followed."""
        self.folder.mkdir(parents=True, exist_ok=True)
        try:
            self._write_python()
        except (NotADirectoryError, IsADirectoryError, Error):
            discard(self._python)
            self._write_python()

    def notes_on(self, environment: Environment) -> list[str]:
        """Returns the environment's notes, except those about a package that code has since installed here."""
        if not environment.unmet:
            return list(environment.notes)
        installed = set()
        with suppress(OSError, Error):
            for name, _ in Confined(self.folder, self._site_packages(self._python)).entries():
                if name.endswith(".dist-info"):
                    installed.add(re.sub(r"[_.]+", "-", name.partition("-")[0]).lower())
        return [note for name, note in zip(environment.unmet, environment.notes, strict=True) if name not in installed]

    @property
    def _version(self) -> str:
        match = _VERSION.search(self.python_settings)
        assert match
        return match[1]

    @property
    def _python(self) -> Path:
        return self.folder / f"python{self._version}"

    @property
    def _python_programs(self) -> Path:
        return self._python / ("Scripts" if _ON_WINDOWS else "bin")

    def _site_packages(self, environment: Path) -> Path:
        return environment / ("Lib" if _ON_WINDOWS else f"lib/python{self._version}") / "site-packages"

    def _write_python(self) -> None:
        # Runs of one skill can have different shared environments. The default is for a process without variables.
        default = ascii(str(self._site_packages(self.shared_python)))
        line = f'import os, site; site.addsitedir(os.environ.get("SKILL_PYTHON_PACKAGES", {default}))\n'
        self._keep(self._site_packages(self._python) / "shared.pth", line.encode())
        self._keep(self._python / "pyvenv.cfg", self.python_settings.encode())
        if _ON_WINDOWS:  # Skills call `python3`, which there is missing or opens the Store.
            launcher = (self.shared_python / "Scripts/python.exe").read_bytes()
            for name in ("python.exe", "python3.exe"):
                with suppress(PermissionError):  # Another run is using it.
                    self._keep(self._python_programs / name, launcher)
        else:
            interpreter = Path(os.path.realpath(self.shared_python / "bin/python"))
            for name in ("python", "python3", f"python{self._version}"):
                self._link(self._python_programs / name, interpreter)

    def _keep(self, path: Path, data: bytes) -> None:
        """Writes the file, unless it holds that already."""
        target = Confined(self.folder, path)
        with suppress(FileNotFoundError), target.open() as file:
            if file.read(len(data) + 1) == data:
                return
        target.write(data)

    def _link(self, path: Path, interpreter: Path) -> None:
        with suppress(OSError):
            if path.readlink() == interpreter:
                return
        link = Confined(self.folder, path)
        if os.path.lexists(path):
            link.delete()
        with suppress(FileExistsError):  # Another run was quicker.
            link.link_to(interpreter)
