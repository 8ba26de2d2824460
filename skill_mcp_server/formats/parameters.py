"""A skill's `parameters`, in the short form or as JSON Schema, to the schema of its tool."""

from typing import Any

from skill_mcp_server.core.errors import FormatError
from skill_mcp_server.core.skill import Json
from skill_mcp_server.core.text import quote
from skill_mcp_server.formats.yaml_values import Bare, Fields, as_switch, as_text, typed

_TYPES = {
    spelling: name
    for name, spellings in {
        "string": ("str", "text"),
        "integer": ("int",),
        "number": ("float", "double"),
        "boolean": ("bool",),
        "array": ("list",),
        "object": ("dict", "map"),
        "null": (),
    }.items()
    for spelling in (name, *spellings)
}
_TYPE_OF_VALUE = {bool: "boolean", int: "integer", float: "number", list: "array", dict: "object"}
_COMPOSING_KEYS = {"$ref", "anyOf", "oneOf", "allOf"}


def read_parameters(value: Any, *, line: int) -> Json | None:
    """The object schema, or None if no parameter is declared."""
    if not value or (isinstance(value, str) and typed(value) is None):
        return None
    if isinstance(value, list):
        value = _by_name(value, line)
    if not isinstance(value, dict):
        raise FormatError("`parameters` is not a mapping.", fix="Write `name: {type: string}` for each.", line=line)
    schema = _schema("parameters", value if _is_json_schema(value) else {"properties": value}, line)
    return {**schema, "type": "object"}


def _is_json_schema(value: Json) -> bool:
    """A parameter may itself be called `type` or `properties`, so the shape decides."""
    if value.get("type") == "object" or "$schema" in value:
        return True
    properties = value.get("properties")
    if isinstance(properties, dict) and all(isinstance(spec, dict) for spec in properties.values()):
        return True
    return any(isinstance(value.get(key), list | str) for key in _COMPOSING_KEYS)


def _by_name(items: list[Any], line: int) -> Json:
    named: Json = {}
    for item in items:
        if isinstance(item, str):
            named[str(item)] = {}
        elif isinstance(item, dict) and as_text(item.get("name")):
            named[as_text(item["name"])] = {key: value for key, value in item.items() if key != "name"}
        else:
            raise FormatError("A parameter has no name.", fix="Give each item a `name`.", line=line)
    return named


def _schema(name: str, spec: Any, line: int) -> Json:
    if isinstance(spec, str):  # `topic: string`, or `topic: What to write about`.
        spec = {"type": spec} if spec.lower() in _TYPES else {"description": spec}
    if not isinstance(spec, dict):
        raise FormatError(f"The parameter {quote(name)} is not a mapping.", fix="Write `{type: string}`.", line=line)
    schema: Json = typed(spec)
    schema.pop("required", None)
    if kind := _type(name, spec, schema, line):
        schema["type"] = kind
    for key in ("description", "title", "pattern"):
        schema.pop(key, None)
        if text := as_text(spec.get(key)):
            schema[key] = text
    _settle_values(name, spec, schema, line)
    if "items" in spec or kind == "array":
        schema["items"] = _schema(name, spec.get("items", {}), line)
    required = [as_text(key) for key in spec["required"]] if isinstance(spec.get("required"), list) else []
    if "properties" in spec:
        required += _add_properties(schema, spec["properties"], line)
    if required:
        schema["required"] = list(dict.fromkeys(required))
    return schema


def _add_properties(schema: Json, properties: Any, line: int) -> list[str]:
    """Returns the names of those that say they are required."""
    if not isinstance(properties, dict):
        raise FormatError("`properties` is not a mapping.", fix="Write `name: {type: string}` for each.", line=line)
    lines = properties.lines if isinstance(properties, Fields) else {}
    schema["properties"] = {key: _schema(key, spec, lines.get(key, line)) for key, spec in properties.items()}
    return [
        key
        for key, spec in properties.items()
        if isinstance(spec, dict) and as_switch(spec.get("required")) and "default" not in schema["properties"][key]
    ]


def _type(name: str, spec: Json, schema: Json, line: int) -> str | list[str] | None:
    if "type" not in spec:
        if spec.keys() & _COMPOSING_KEYS:
            return None
        if "properties" in spec or "items" in spec:
            return "object" if "properties" in spec else "array"
        return _TYPE_OF_VALUE.get(type(schema.get("default")), "string")
    given = [str(each).strip().lower() for each in (spec["type"] if isinstance(spec["type"], list) else [spec["type"]])]
    if not given or not _TYPES.keys() >= set(given):
        raise FormatError(
            f"The parameter {quote(name)} has the unknown type {quote(', '.join(given))}.",
            fix="Use string, integer, number, boolean, array or object.",
            line=line,
        )
    return _TYPES[given[0]] if len(given) == 1 else [_TYPES[each] for each in given]


def _settle_values(name: str, spec: Json, schema: Json, line: int) -> None:
    """Reads `default` and `enum` as the declared type: a string's `1.10` stays as typed, a boolean's `yes` is true."""

    def settled(value: Any) -> Any:
        if schema.get("type") == "string" and isinstance(value, str):
            return str(value)
        if schema.get("type") == "boolean" and as_switch(value) is not None:
            return as_switch(value)
        if schema.get("type") in ("integer", "number") and isinstance(value, str):
            return typed(Bare(value))
        return typed(value)

    if schema.get("default") is None:
        schema.pop("default", None)
    else:
        schema["default"] = settled(spec["default"])
    if "enum" in spec:
        choices = [part.strip() for part in spec["enum"].split(",")] if isinstance(spec["enum"], str) else spec["enum"]
        if not isinstance(choices, list) or not choices:
            raise FormatError(f"The `enum` of {quote(name)} is not a list.", fix="Write `[a, b]`.", line=line)
        schema["enum"] = [settled(choice) for choice in choices]
