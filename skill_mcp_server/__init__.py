"""An MCP server for skills. Only the names in `__all__` are public; every submodule is internal."""

__version__ = "0.1.0"

__all__ = ["__version__"]
