"""An MCP server for skills. Its public API is `__version__` and the module `hooks`; all else is internal."""

__version__ = "0.1.0"

__all__ = ["__version__"]
