"""What hooks receive. This is public API: fields are only ever added, at the end and with a default."""

from dataclasses import dataclass
from typing import Any, Literal

Route = Literal["fixed", "skill", "upstream"]


@dataclass(frozen=True)
class ToolCall:
    """For `before_tool_call`, which may change `arguments`."""

    tool: str
    """The full name, also when a bare one was called."""
    arguments: dict[str, Any]
    route: Route
    caller: str
    skill: str | None
    """The skill that the call is about."""
    calling_skill: str | None
    """The workflow or delegated skill that made it."""


@dataclass(frozen=True)
class Prompt:
    """For `before_prompt_build`, which may change `text`: a skill's text, on its way to the host or a sub-agent."""

    skill: str
    text: str
    caller: str


@dataclass(frozen=True)
class ModelChoice:
    """For `before_model_resolve`, which may change `model`."""

    skill: str
    model: str
    task: str
    caller: str


@dataclass(frozen=True)
class ToolOutcome:
    """For `after_tool_call`."""

    call: ToolCall
    ok: bool
    text: str
    seconds: float


@dataclass(frozen=True)
class ModelInput:
    """For `llm_input`. The messages are those of the Anthropic Messages API."""

    skill: str
    model: str
    system: str
    messages: list[dict[str, Any]]


@dataclass(frozen=True)
class ModelOutput:
    """For `llm_output`."""

    skill: str
    model: str
    text: str
    stop_reason: str
    input_tokens: int
    output_tokens: int


@dataclass(frozen=True)
class CatalogChange:
    """For `catalog_changed`: ids of skills."""

    added: tuple[str, ...]
    removed: tuple[str, ...]
    changed: tuple[str, ...]
