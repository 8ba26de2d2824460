"""The public API for hooks. See docs/upstreams-and-hooks.md."""

from skill_mcp_server.core.events import (
    CatalogChange,
    ModelChoice,
    ModelInput,
    ModelOutput,
    Prompt,
    ToolCall,
    ToolOutcome,
)
from skill_mcp_server.core.hooks import RefusalError, hook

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
