"""Describes what hooks receive. This is public API: fields are only ever added, at the end and with a default."""

from dataclasses import dataclass
from typing import Any, Literal

Route = Literal["fixed", "skill", "upstream"]


@dataclass(frozen=True)
class ToolCall:
    """Describes a call to `before_tool_call`, which may change `arguments`."""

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
    """Gives `before_prompt_build` a skill's text on its way to a model. The hook may change `text`."""

    skill: str
    text: str
    caller: str


@dataclass(frozen=True)
class ModelChoice:
    """Tells `before_model_resolve` of a delegation. The hook may change `model`."""

    skill: str
    model: str
    task: str
    caller: str


@dataclass(frozen=True)
class ToolOutcome:
    """Tells `after_tool_call` how a call went."""

    call: ToolCall
    ok: bool
    text: str
    seconds: float


@dataclass(frozen=True)
class ModelInput:
    """Tells `llm_input` what a model is sent. The messages are those of the Anthropic Messages API."""

    skill: str
    model: str
    system: str
    messages: list[dict[str, Any]]


@dataclass(frozen=True)
class ModelOutput:
    """Tells `llm_output` what a model answered."""

    skill: str
    model: str
    text: str
    stop_reason: str
    input_tokens: int
    output_tokens: int


@dataclass(frozen=True)
class CatalogChange:
    """Gives `catalog_changed` the ids of the skills that changed."""

    added: tuple[str, ...]
    removed: tuple[str, ...]
    changed: tuple[str, ...]
