"""Is the public API for hooks. See docs/upstreams-and-hooks.md."""

from skill_mcp_server.hooks.declaration import RefusalError, hook
from skill_mcp_server.hooks.events import (
    CatalogChange,
    ModelChoice,
    ModelInput,
    ModelOutput,
    Prompt,
    ToolCall,
    ToolOutcome,
)

__all__ = [
    "CatalogChange",
    "ModelChoice",
    "ModelInput",
    "ModelOutput",
    "Prompt",
    "RefusalError",
    "ToolCall",
    "ToolOutcome",
    "hook",
]
