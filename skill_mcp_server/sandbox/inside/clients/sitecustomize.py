"""Makes aiohttp obey the proxy's variables, which it ignores unless asked. Python imports this when it starts."""

import sys

TYPE_CHECKING = False  # Every script would pay for importing `typing`.
if TYPE_CHECKING:
    from typing import Any


class _AiohttpFinder:
    """Waits for the import of aiohttp, and then changes one default of its sessions."""

    def find_spec(self, name: str, path: "Any" = None, target: "Any" = None) -> "Any":
        if name != "aiohttp.client":
            return None
        # Only a script that uses aiohttp pays for this import.
        from importlib.machinery import PathFinder  # noqa: PLC0415

        spec: Any = PathFinder.find_spec(name, path)
        if spec is not None:
            execute = spec.loader.exec_module

            def execute_and_adjust(module: "Any") -> None:
                execute(module)
                module.ClientSession.__init__.__kwdefaults__["trust_env"] = True

            spec.loader.exec_module = execute_and_adjust
        return spec


sys.meta_path.insert(0, _AiohttpFinder())
