"""Gives every Python of a run pip, and makes aiohttp obey the proxy's variables. Python imports this when it starts."""

import os
import sys

TYPE_CHECKING = False  # Every script would pay for importing `typing`.
if TYPE_CHECKING:
    from typing import Any


class _AiohttpFinder:
    """Waits for the import of aiohttp, and then overrides one option of its sessions."""

    def find_spec(self, name: str, path: "Any" = None, target: "Any" = None) -> "Any":
        if name != "aiohttp.client":
            return None
        # Only a script that uses aiohttp pays for these imports.
        from functools import wraps  # noqa: PLC0415
        from importlib.machinery import PathFinder  # noqa: PLC0415

        spec: Any = PathFinder.find_spec(name, path)
        if spec is not None:
            execute = spec.loader.exec_module

            def execute_and_adjust(module: "Any") -> None:
                execute(module)
                original = module.ClientSession.__init__

                # A script that turns the proxy off means to reach a host directly, which here only the proxy can.
                @wraps(original)
                def with_the_proxy(session: "Any", *arguments: "Any", **options: "Any") -> None:
                    original(session, *arguments, **options | {"trust_env": True})

                module.ClientSession.__init__ = with_the_proxy

            spec.loader.exec_module = execute_and_adjust
        return spec


class _PipFinder:
    """Lends the server's pip to an environment that has none."""

    def find_spec(self, name: str, path: "Any" = None, target: "Any" = None) -> "Any":
        if name != "pip" or "SKILL_PIP_FOLDER" not in os.environ:
            return None
        # Only a run of pip pays for this import.
        from importlib.machinery import PathFinder  # noqa: PLC0415

        if sys.argv[:1] == ["-m"] and "--user" in sys.argv:  # The environment is the user's own already.
            sys.argv.remove("--user")
        outside_the_workspace = [folder for folder in sys.path if folder not in ("", os.getcwd())]
        return PathFinder.find_spec(name, [*outside_the_workspace, os.environ["SKILL_PIP_FOLDER"]])


sys.meta_path.insert(0, _PipFinder())
if "SKILL_USES_PROXY" in os.environ:
    sys.meta_path.insert(0, _AiohttpFinder())
