"""A tool's schema as one model provider accepts it.

A profile only loosens a schema, and says in the description what it took out. Calls are validated against the original.
"""

import json
from contextlib import suppress
from typing import Any
from urllib.parse import unquote

from skill_mcp_server.core.skill import Json
from skill_mcp_server.core.text import shorten

PROFILES = ("openai", "gemini", "xai", "anthropic")

_UNIONS = ("anyOf", "oneOf")
_HOLD_SCHEMA = ("items", "additionalProperties")
_BOOKKEEPING = {"$schema", "$id", "$comment", "$anchor", "$defs", "definitions"}
# These turn a loosened part into a tightened whole, or are accepted by no provider.
_NEVER = {"not", "if", "then", "else", "dependentSchemas", "dependencies", "contains", "minContains", "maxContains"}
_NEVER |= {"unevaluatedProperties", "unevaluatedItems", "propertyNames", "patternProperties", "additionalItems"}
_AT_THE_TOP = {"enum", "const"}
_SIZES = {"minLength", "maxLength", "minItems", "maxItems", "minProperties", "maxProperties"}
# The fields of `Schema` in Google's SDK that mean the same in JSON Schema.
_GEMINI = {"type", "properties", "required", "items", "enum", "anyOf", "description", "title", "default", "pattern"}
_GEMINI |= {"minimum", "maximum", *_SIZES}
_OF_ONE_TYPE = {"array": ("items",), "object": ("properties", "required")}
_MOST_INLINED = 500


def adapted(schema: Json, profile: str) -> Json:
    top = _flattened(_Rewriter(schema).rewrite(schema, ()))
    return _trimmed(_dropped(top, _AT_THE_TOP), profile)


def wrapped(name: str, description: str, schema: Json, profile: str) -> Json:
    """A whole tool, as that provider's API takes it."""
    named = {"name": name, "description": description}
    if profile == "anthropic":
        return named | {"input_schema": adapted(schema, profile)}
    declaration = named | {"parameters": adapted(schema, profile)}
    return declaration if profile == "gemini" else {"type": "function", "function": declaration}


class _Rewriter:
    """Inlines `$ref` and `allOf`, and turns `oneOf`, which loosened branches could break, into `anyOf`."""

    def __init__(self, root: Json) -> None:
        self._root = root
        self._inlined = 0

    def rewrite(self, schema: Any, trail: tuple[str, ...]) -> Json:
        if not isinstance(schema, dict):
            return {}
        result = {key: value for key, value in schema.items() if key not in _BOOKKEEPING}
        if "patternProperties" in result:
            result.pop("additionalProperties", None)
        if "prefixItems" in result or isinstance(result.get("items"), list):
            result = _dropped(result, {"prefixItems", "items"})
        result = _dropped(result, _NEVER)
        if isinstance(result.get("properties"), dict):
            result["properties"] = {name: self.rewrite(spec, trail) for name, spec in result["properties"].items()}
        for key in _HOLD_SCHEMA:
            if key in result and not (key == "additionalProperties" and isinstance(result[key], bool)):
                result[key] = self.rewrite(result[key], trail)
        for key in _UNIONS:
            if isinstance(options := result.pop(key, None), list):
                result.setdefault("anyOf", [self.rewrite(option, trail) for option in options])
        parts = (
            [self.rewrite(part, trail) for part in listed]
            if isinstance(listed := result.pop("allOf", []), list)
            else []
        )
        if "$ref" in result:
            parts.append(self._target(str(result.pop("$ref")), trail))
        for part in parts:
            result = _both(result, part)
        return result

    def _target(self, reference: str, trail: tuple[str, ...]) -> Json:
        target: Any = None
        with suppress(KeyError, IndexError, TypeError, ValueError):
            if reference == "#" or reference.startswith("#/"):
                found: Any = self._root
                for part in (unquote(each).replace("~1", "/").replace("~0", "~") for each in reference.split("/")[1:]):
                    found = found[int(part) if isinstance(found, list) else part]
                target = found
        self._inlined += 1
        if isinstance(target, dict) and (reference in trail or self._inlined > _MOST_INLINED):
            return {key: target[key] for key in ("type", "description") if key in target}
        return self.rewrite(target, (*trail, reference))


def _both(first: Json, second: Json) -> Json:
    """Allows at least what satisfies both."""
    result = second | first
    if properties := _properties(second) | _properties(first):
        result["properties"] = {
            name: _both(spec, _properties(second).get(name, {})) for name, spec in properties.items()
        }
    if required := list(dict.fromkeys(_required(first) + _required(second))):
        result["required"] = required
    return result


def _flattened(schema: Json) -> Json:
    """No provider takes a union at the top: its branches' properties are merged, and required if all require them."""
    branches = [_flattened(branch) for branch in schema.get("anyOf", ())]
    result = {key: value for key, value in schema.items() if key != "anyOf"}
    if branches:
        names = dict.fromkeys(name for branch in branches for name in _properties(branch))
        merged = {
            name: _either([_properties(each)[name] for each in branches if name in _properties(each)]) for name in names
        }
        required = [name for name in _required(branches[0]) if all(name in _required(each) for each in branches)]
        result = _both(result, {"properties": merged} | ({"required": required} if required else {}))
        if len(forms := list(dict.fromkeys(", ".join(_required(each)) for each in branches))) > 1 and all(forms):
            result = _noted(result, f"Give one of these sets: {'; '.join(forms)}.")
    return result | {"type": "object", "properties": _properties(result)}


def _either(options: list[Json]) -> Json:
    unique = [option for index, option in enumerate(options) if option not in options[:index]]
    if len(unique) == 1:
        return unique[0]
    if not all("const" in each or isinstance(each.get("enum"), list) for each in unique):
        return {"anyOf": unique}
    values = [value for each in unique for value in ([each["const"]] if "const" in each else each["enum"])]
    shared = {
        key: unique[0][key]
        for key in ("type", "description")
        if all(key in each and each[key] == unique[0][key] for each in unique)
    }
    return shared | {"enum": list({json.dumps(value): value for value in values}.values())}


def _trimmed(schema: Json, profile: str) -> Json:
    if profile == "gemini":
        schema = _for_gemini(schema)
    elif profile == "xai":
        schema = _dropped(schema, _SIZES)
    result = dict(schema)
    if "properties" in result:
        result["properties"] = {name: _trimmed(spec, profile) for name, spec in _properties(result).items()}
    if "anyOf" in result:
        result["anyOf"] = [_trimmed(option, profile) for option in result["anyOf"]]
    if "array" in str(result.get("type")):  # OpenAI and Gemini refuse a list without `items`.
        result.setdefault("items", {})
    return result | {key: _trimmed(result[key], profile) for key in _HOLD_SCHEMA if isinstance(result.get(key), dict)}


def _for_gemini(schema: Json) -> Json:
    result = dict(schema)
    if "const" in result:
        result["enum"] = [result.pop("const")]
    if isinstance(result.get("enum"), list) and all(isinstance(value, str) for value in result["enum"]):
        result["type"] = "string"
    else:
        result = _dropped(result, {"enum"})
    if isinstance(result.get("type"), list):
        kinds = result.pop("type")
        # It takes these only beside the one type that they belong to.
        own = {kind: {key: result.pop(key) for key in keys if key in result} for kind, keys in _OF_ONE_TYPE.items()}
        result.setdefault("anyOf", [{"type": kind, **own.get(kind, {})} for kind in kinds])
    if isinstance(result.get("additionalProperties"), bool):
        del result["additionalProperties"]
    if "required" in result:  # It refuses a required name that is no property.
        result["required"] = [name for name in _required(result) if name in _properties(result)]
    return _dropped(result, result.keys() - _GEMINI)


def _dropped(schema: Json, keys: set[str]) -> Json:
    gone = {key: value for key, value in schema.items() if key in keys}
    if not gone:
        return schema
    meaning = ", ".join(f"{key}: {shorten(json.dumps(value, ensure_ascii=False), 200)}" for key, value in gone.items())
    return _noted({key: value for key, value in schema.items() if key not in keys}, f"({meaning})")


def _noted(schema: Json, note: str) -> Json:
    return schema | {"description": f"{schema.get('description', '')} {note}".strip()}


def _properties(schema: Json) -> Json:
    return schema["properties"] if isinstance(schema.get("properties"), dict) else {}


def _required(schema: Json) -> list[str]:
    return [str(name) for name in schema["required"]] if isinstance(schema.get("required"), list) else []
