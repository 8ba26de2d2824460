"""Adapts a tool's schema to what one model provider accepts.

A profile only loosens a schema, and says in the description what it took out. Calls are validated against the original.
"""

import json
from typing import Any
from urllib.parse import unquote

from skill_mcp_server.core.skill import Json
from skill_mcp_server.core.text import shorten

PROFILES = ("openai", "gemini", "xai", "anthropic")

_BOOKKEEPING = {"$schema", "$id", "$comment", "$anchor", "$defs", "definitions"}
# These turn a loosened part into a tightened whole, or are accepted by no provider.
_NEVER_KEPT = {
    "not",
    "if",
    "then",
    "else",
    "dependentSchemas",
    "dependencies",
    "contains",
    "minContains",
    "maxContains",
    "unevaluatedProperties",
    "unevaluatedItems",
    "propertyNames",
    "patternProperties",
    "additionalItems",
}
_NOT_KEPT_AT_THE_TOP = {"enum", "const"}
_SIZE_LIMITS = {"minLength", "maxLength", "minItems", "maxItems", "minProperties", "maxProperties"}
# The fields of `Schema` in Google's SDK that mean the same in JSON Schema.
_GEMINI_KEYWORDS = _SIZE_LIMITS | {
    "type",
    "properties",
    "required",
    "items",
    "enum",
    "anyOf",
    "description",
    "title",
    "default",
    "pattern",
    "minimum",
    "maximum",
}
_KEYWORDS_BY_TYPE = {"array": ("items",), "object": ("properties", "required")}
_MOST_INLINED = 500
_MOST_NOTED_CHARS = 200


def adapted(schema: Json, profile: str) -> Json:
    """Returns a schema that the provider accepts, and that allows at least what `schema` allows."""
    inlined = _Inliner(schema).rewrite(schema, open_references=())
    top = _move_to_description(_flatten_union(inlined), _NOT_KEPT_AT_THE_TOP)
    return _for_provider(top, profile)


def with_plain_top(schema: Json) -> Json:
    """Returns `schema` as it is, unless its top is more than a plain object, which providers' APIs refuse."""
    if schema.keys().isdisjoint({"anyOf", "oneOf", "allOf", "not", "$ref", *_NOT_KEPT_AT_THE_TOP}):
        return schema
    return adapted(schema, "anthropic")


def wrapped(name: str, description: str, schema: Json, profile: str) -> Json:
    """Returns a whole tool, as that provider's API takes it."""
    parameters = adapted(schema, profile)
    if profile == "anthropic":
        return {"name": name, "description": description, "input_schema": parameters}
    declaration = {"name": name, "description": description, "parameters": parameters}
    if profile == "gemini":
        return declaration
    return {"type": "function", "function": declaration}


class _Inliner:
    """Inlines `$ref` and `allOf`, and turns `oneOf`, which loosened branches could break, into `anyOf`."""

    def __init__(self, root: Json) -> None:
        self._root = root
        self._inlined_count = 0

    def rewrite(self, schema: Any, *, open_references: tuple[str, ...]) -> Json:
        """Rewrites one part of the root. `open_references` are those that were followed to get there."""
        if not isinstance(schema, dict):
            return {}
        result = _without_unsupported(schema)
        self._rewrite_children(result, open_references=open_references)

        all_of = result.pop("allOf", None)
        parts = []
        if isinstance(all_of, list):
            parts = self._rewrite_each(all_of, open_references=open_references)
        if "$ref" in result:
            parts.append(self._follow(str(result.pop("$ref")), open_references=open_references))
        for part in parts:
            result = _intersection(result, part)
        return result

    def _rewrite_children(self, schema: Json, *, open_references: tuple[str, ...]) -> None:
        """Replaces, in place, the schemas that `schema` holds for its properties, items and branches."""
        if isinstance(schema.get("properties"), dict):
            properties = {}
            for name, spec in schema["properties"].items():
                properties[name] = self.rewrite(spec, open_references=open_references)
            schema["properties"] = properties
        if "items" in schema:
            schema["items"] = self.rewrite(schema["items"], open_references=open_references)
        additional = schema.get("additionalProperties", True)
        if not isinstance(additional, bool):
            schema["additionalProperties"] = self.rewrite(additional, open_references=open_references)
        for keyword in ("anyOf", "oneOf"):
            branches = schema.pop(keyword, None)
            if isinstance(branches, list):
                schema.setdefault("anyOf", self._rewrite_each(branches, open_references=open_references))

    def _rewrite_each(self, schemas: list[Any], *, open_references: tuple[str, ...]) -> list[Json]:
        return [self.rewrite(schema, open_references=open_references) for schema in schemas]

    def _follow(self, reference: str, *, open_references: tuple[str, ...]) -> Json:
        """Returns what `reference` points to, or just its outline if inlining would never end or grow too large."""
        self._inlined_count += 1
        target = _resolve(reference, root=self._root)
        if not isinstance(target, dict):
            return {}
        if reference in open_references or self._inlined_count > _MOST_INLINED:
            return {key: target[key] for key in ("type", "description") if key in target}
        return self.rewrite(target, open_references=(*open_references, reference))


def _resolve(reference: str, *, root: Json) -> Any:
    """Returns what a JSON pointer such as `#/$defs/id` points to, or None if that is not in `root`."""
    start, *segments = reference.split("/")
    if start != "#":
        return None
    found: Any = root
    try:
        for segment in segments:
            key = unquote(segment).replace("~1", "/").replace("~0", "~")
            if isinstance(found, list):
                found = found[int(key)]
            else:
                found = found[key]
    except (KeyError, IndexError, TypeError, ValueError):
        return None
    return found


def _without_unsupported(schema: Json) -> Json:
    """Returns a copy of `schema` without the keywords that no profile keeps."""
    result = _without(schema, _BOOKKEEPING)
    if "patternProperties" in result:
        # Once the patterns are gone, this would apply to the names that they matched.
        result.pop("additionalProperties", None)
    describes_a_tuple = "prefixItems" in result or isinstance(result.get("items"), list)
    if describes_a_tuple:
        result = _move_to_description(result, {"prefixItems", "items"})
    return _move_to_description(result, _NEVER_KEPT)


def _intersection(first: Json, second: Json) -> Json:
    """Returns a schema that allows at least what satisfies both. Where they differ, the first decides."""
    result = second | first
    second_properties = _properties(second)
    properties = {}
    for name, spec in (second_properties | _properties(first)).items():
        properties[name] = _intersection(spec, second_properties.get(name, {}))
    if properties:
        result["properties"] = properties
    required = _distinct(_required(first) + _required(second))
    if required:
        result["required"] = required
    return result


def _flatten_union(schema: Json) -> Json:
    """Returns `schema` as one object, because no provider takes a union at the top."""
    branches = [_flatten_union(branch) for branch in schema.get("anyOf", ())]
    result = _without(schema, {"anyOf"})
    if branches:
        result = _intersection(result, _merge_branches(branches))
        required_sets = _distinct([", ".join(_required(branch)) for branch in branches])
        if len(required_sets) > 1 and "" not in required_sets:
            result = _with_note(result, f"Give one of these sets: {'; '.join(required_sets)}.")
    return result | {"type": "object", "properties": _properties(result)}


def _merge_branches(branches: list[Json]) -> Json:
    """Returns a schema with the properties of all branches, which requires those that every branch requires."""
    specs_by_name: dict[str, list[Json]] = {}
    required = _required(branches[0])
    for branch in branches:
        for name, spec in _properties(branch).items():
            specs_by_name.setdefault(name, []).append(spec)
        required_here = _required(branch)
        required = [name for name in required if name in required_here]

    merged: Json = {"properties": {name: _union(specs) for name, specs in specs_by_name.items()}}
    if required:
        merged["required"] = required
    return merged


def _union(options: list[Json]) -> Json:
    """Returns a schema that allows what any option allows, as a single `enum` if each lists its values."""
    unique: list[Json] = []
    for option in options:
        if option not in unique:
            unique.append(option)
    first, *others = unique
    if not others:
        return first

    values = []
    for option in unique:
        if "const" in option:
            values.append(option["const"])
        elif isinstance(option.get("enum"), list):
            values += option["enum"]
        else:
            return {"anyOf": unique}

    result = {}
    for key in ("type", "description"):
        if all(key in option and option[key] == first[key] for option in unique):
            result[key] = first[key]
    # Compared as JSON, since a list is not hashable and Python takes 1 and true for equal.
    values_by_json = {json.dumps(value): value for value in values}
    result["enum"] = list(values_by_json.values())
    return result


def _for_provider(schema: Json, profile: str) -> Json:
    """Applies one provider's own restrictions to `schema` and to every schema inside it."""
    if profile == "gemini":
        schema = _for_gemini(schema)
    elif profile == "xai":
        schema = _move_to_description(schema, _SIZE_LIMITS)

    result = dict(schema)
    if "properties" in result:
        result["properties"] = {name: _for_provider(spec, profile) for name, spec in _properties(result).items()}
    if "anyOf" in result:
        result["anyOf"] = [_for_provider(option, profile) for option in result["anyOf"]]
    if "array" in str(result.get("type")):  # OpenAI and Gemini refuse a list without `items`.
        result.setdefault("items", {})
    for keyword in ("items", "additionalProperties"):
        if isinstance(result.get(keyword), dict):
            result[keyword] = _for_provider(result[keyword], profile)
    return result


def _for_gemini(schema: Json) -> Json:
    result = dict(schema)
    if "const" in result:
        result["enum"] = [result.pop("const")]
    if _is_list_of_text(result.get("enum")):
        result["type"] = "string"
    else:
        result = _move_to_description(result, {"enum"})
    if isinstance(result.get("type"), list):
        result = _type_list_as_union(result)
    if isinstance(result.get("additionalProperties"), bool):
        del result["additionalProperties"]
    if "required" in result:  # It refuses a required name that is no property.
        result["required"] = [name for name in _required(result) if name in _properties(result)]
    return _move_to_description(result, result.keys() - _GEMINI_KEYWORDS)


def _is_list_of_text(values: Any) -> bool:
    return isinstance(values, list) and all(isinstance(value, str) for value in values)


def _type_list_as_union(schema: Json) -> Json:
    """Turns `type: [a, b]` into an `anyOf` with a branch for each type."""
    result = dict(schema)
    type_names = result.pop("type")
    # Gemini takes these keywords only beside the one type that they belong to.
    moved_by_type: dict[str, Json] = {}
    for type_name, keywords in _KEYWORDS_BY_TYPE.items():
        moved_by_type[type_name] = {}
        for keyword in keywords:
            if keyword in result:
                moved_by_type[type_name][keyword] = result.pop(keyword)

    branches = []
    for type_name in type_names:
        branches.append({"type": type_name} | moved_by_type.get(type_name, {}))
    result.setdefault("anyOf", branches)
    return result


def _move_to_description(schema: Json, keywords: set[str]) -> Json:
    """Returns `schema` without `keywords`, and with a note of what they said."""
    removed = []
    for keyword, value in schema.items():
        if keyword in keywords:
            shown = shorten(json.dumps(value, ensure_ascii=False), _MOST_NOTED_CHARS)
            removed.append(f"{keyword}: {shown}")
    if not removed:
        return schema
    return _with_note(_without(schema, keywords), f"({', '.join(removed)})")


def _with_note(schema: Json, note: str) -> Json:
    description = schema.get("description", "")
    return schema | {"description": f"{description} {note}".strip()}


def _without(schema: Json, keywords: set[str]) -> Json:
    return {keyword: value for keyword, value in schema.items() if keyword not in keywords}


def _distinct(texts: list[str]) -> list[str]:
    return list(dict.fromkeys(texts))


def _properties(schema: Json) -> Json:
    properties = schema.get("properties")
    if not isinstance(properties, dict):
        return {}
    return properties


def _required(schema: Json) -> list[str]:
    required = schema.get("required")
    if not isinstance(required, list):
        return []
    return [str(name) for name in required]
