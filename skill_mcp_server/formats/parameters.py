"""Turns a skill's `parameters`, in the short form or as JSON Schema, into the schema of its tool."""

from typing import Any

from skill_mcp_server.core.errors import FormatError
from skill_mcp_server.core.skill import Json
from skill_mcp_server.core.text import quote
from skill_mcp_server.formats.fields import Unquoted, as_switch, as_text, key_lines, typed

_TYPE_BY_SPELLING = {
    **dict.fromkeys(("string", "str", "text"), "string"),
    **dict.fromkeys(("integer", "int"), "integer"),
    **dict.fromkeys(("number", "float", "double"), "number"),
    **dict.fromkeys(("boolean", "bool"), "boolean"),
    **dict.fromkeys(("array", "list"), "array"),
    **dict.fromkeys(("object", "dict", "map"), "object"),
    "null": "null",
}
_TYPE_OF_VALUE = {bool: "boolean", int: "integer", float: "number", list: "array", dict: "object"}
_COMPOSING_KEYS = {"$ref", "anyOf", "oneOf", "allOf"}
_TEXT_KEYS = ("description", "title", "pattern")


def read_parameters(value: Any, *, line: int) -> Json | None:
    """Returns the object schema, or None if no parameter is declared."""
    is_null = isinstance(value, str) and typed(value) is None
    if not value or is_null:
        return None
    if isinstance(value, list):
        value = _by_name(value, line=line)
    if not isinstance(value, dict):
        raise FormatError("`parameters` is not a mapping.", fix="Write `name: {type: string}` for each.", line=line)
    if not _is_json_schema(value):
        value = {"properties": value}
    return {**_schema("parameters", value, line=line), "type": "object"}


def _is_json_schema(value: Json) -> bool:
    # A parameter may itself be called `type` or `properties`, so the shape decides.
    if value.get("type") == "object" or "$schema" in value:
        return True
    properties = value.get("properties")
    if isinstance(properties, dict) and all(isinstance(spec, dict) for spec in properties.values()):
        return True
    return any(isinstance(value.get(key), list | str) for key in _COMPOSING_KEYS)


def _by_name(items: list[Any], *, line: int) -> Json:
    """Turns a list of names, or of mappings with a `name`, into one mapping."""
    specs: Json = {}
    for item in items:
        if isinstance(item, str):
            specs[str(item)] = {}
        elif isinstance(item, dict) and as_text(item.get("name")):
            spec = dict(item)
            name = as_text(spec.pop("name"))
            specs[name] = spec
        else:
            raise FormatError("A parameter has no name.", fix="Give each item a `name`.", line=line)
    return specs


def _schema(name: str, written: Any, *, line: int) -> Json:
    """Returns the JSON Schema for one parameter."""
    spec = _as_mapping(name, written, line=line)
    schema: Json = typed(spec)
    schema.pop("required", None)
    json_type = _declared_type(name, spec["type"], line=line) if "type" in spec else _implied_type(schema)
    if json_type:
        schema["type"] = json_type
    for key in _TEXT_KEYS:
        schema.pop(key, None)
        if text := as_text(spec.get(key)):
            schema[key] = text

    if schema.get("default") is None:
        schema.pop("default", None)
    else:
        schema["default"] = _as_type(spec["default"], json_type)
    if "enum" in spec:
        schema["enum"] = [_as_type(choice, json_type) for choice in _choices(name, spec["enum"], line=line)]
    if "items" in spec or json_type == "array":
        schema["items"] = _schema(name, spec.get("items", {}), line=line)
    if "properties" in spec:
        schema["properties"] = _property_schemas(spec["properties"], line=line)
    if required := _required_names(spec, schema):
        schema["required"] = required
    return schema


def _as_mapping(name: str, written: Any, *, line: int) -> Json:
    """Expands the short forms `topic: string` and `topic: What to write about`."""
    if isinstance(written, dict):
        return written
    if not isinstance(written, str):
        raise FormatError(f"The parameter {quote(name)} is not a mapping.", fix="Write `{type: string}`.", line=line)
    if written.lower() in _TYPE_BY_SPELLING:
        return {"type": written}
    return {"description": written}


def _declared_type(name: str, written: Any, *, line: int) -> str | list[str]:
    if not isinstance(written, list):
        written = [written]
    spellings = [str(each).strip().lower() for each in written]
    unknown = set(spellings) - _TYPE_BY_SPELLING.keys()
    if unknown or not spellings:
        raise FormatError(
            f"The parameter {quote(name)} has the unknown type {quote(', '.join(spellings))}.",
            fix="Use string, integer, number, boolean, array or object.",
            line=line,
        )
    if len(spellings) == 1:
        return _TYPE_BY_SPELLING[spellings[0]]
    return [_TYPE_BY_SPELLING[spelling] for spelling in spellings]


def _implied_type(schema: Json) -> str | None:
    if schema.keys() & _COMPOSING_KEYS:
        return None
    if "properties" in schema:
        return "object"
    if "items" in schema:
        return "array"
    return _TYPE_OF_VALUE.get(type(schema.get("default")), "string")


def _as_type(value: Any, json_type: str | list[str] | None) -> Any:
    """Reads a value as its parameter's type: a string's `1.10` stays as typed, and a boolean's `yes` is true."""
    if json_type == "string" and isinstance(value, str):
        return str(value)
    if json_type == "boolean" and as_switch(value) is not None:
        return as_switch(value)
    if json_type in ("integer", "number") and isinstance(value, str):
        return typed(Unquoted(value))
    return typed(value)


def _choices(name: str, written: Any, *, line: int) -> list[Any]:
    if isinstance(written, str):
        return [part.strip() for part in written.split(",")]
    if not isinstance(written, list) or not written:
        raise FormatError(f"The `enum` of {quote(name)} is not a list.", fix="Write `[a, b]`.", line=line)
    return written


def _property_schemas(properties: Any, *, line: int) -> Json:
    if not isinstance(properties, dict):
        raise FormatError("`properties` is not a mapping.", fix="Write `name: {type: string}` for each.", line=line)
    lines = key_lines(properties)
    return {name: _schema(name, spec, line=lines.get(name, line)) for name, spec in properties.items()}


def _required_names(spec: Json, schema: Json) -> list[str]:
    """Returns the names listed under `required`, and the properties that say `required: true` and have no default."""
    names = []
    if isinstance(spec.get("required"), list):
        names = [as_text(name) for name in spec["required"]]
    for name, property_spec in spec.get("properties", {}).items():
        says_required = isinstance(property_spec, dict) and as_switch(property_spec.get("required"))
        if says_required and "default" not in schema["properties"][name]:
            names.append(name)
    return list(dict.fromkeys(names))
