"""Turns whatever an upstream calls a schema into valid JSON Schema 2020-12, since one bad schema can fail a whole chat.

What cannot be translated is dropped. The upstream still checks the arguments that it gets.
"""

import math
import re
from typing import Any, NamedTuple

from jsonschema import Draft202012Validator
from referencing import Registry
from referencing.exceptions import Unresolvable
from referencing.jsonschema import DRAFT202012

from skill_mcp_server.core.skill import Json

_HOLDS_ONE_SCHEMA = """
    items  additionalProperties  contains  propertyNames  not  if  then  else  unevaluatedItems  unevaluatedProperties
""".split()
_HOLDS_A_LIST = ("allOf", "anyOf", "oneOf", "prefixItems")
_HOLDS_NAMED_SCHEMAS = ("properties", "patternProperties", "dependentSchemas", "$defs", "definitions")
_TYPES_BY_ALIAS = {
    "str": "string",
    "text": "string",
    "int": "integer",
    "long": "integer",
    "float": "number",
    "double": "number",
    "bool": "boolean",
    "list": "array",
    "dict": "object",
    "none": "null",
}
_META_VALIDATOR = Draft202012Validator(Draft202012Validator.META_SCHEMA)


class Repaired(NamedTuple):
    """Holds a valid schema, and says where it differs from the original."""

    schema: Json
    places: list[str]
    """Each is a path such as `properties.size.type`."""


def repaired(original: Json) -> Repaired:
    """Returns a valid schema of an object. One that was valid keeps its meaning."""
    repair = _Repair(original)
    schema = repair.rewrite(original, path="")
    places = repair.places
    if schema.get("type") != "object":
        places.append("type")
    schema["type"] = "object"
    schema.setdefault("properties", {})
    if places:
        schema.pop("$schema", None)  # Whichever draft it named, the schema is now one of 2020-12.
        # A reference may point to something that the repair has moved.
        schema = _Repair(schema).rewrite(schema, path="")
    return Repaired(schema, list(dict.fromkeys(places)))


class _Repair:
    def __init__(self, root: Json) -> None:
        self.places: list[str] = []
        self._resolver = Registry().with_resource("", DRAFT202012.create_resource(root)).resolver()

    def rewrite(self, original: Any, *, path: str) -> Json:
        """Returns a valid copy of one part of the root. `path` is empty, or ends in a dot."""
        if isinstance(original, bool):  # Some hosts take only an object for a property's schema.
            return {} if original else {"not": {}}
        if not isinstance(original, dict):
            self.places.append(path.removesuffix("."))
            original = {"type": original} if isinstance(original, str) else {}

        schema = _in_current_form(original)
        for keyword, value in original.items():
            if keyword not in schema or (schema[keyword] is not value and schema[keyword] != value):
                self.places.append(path + keyword)
        for keyword in self._invalid_keywords(schema):
            self.places.append(path + keyword)
            del schema[keyword]
        if "patternProperties" in original and "patternProperties" not in schema:
            schema.pop("additionalProperties", None)  # It would now apply to the names that the patterns matched.

        for keyword in list(schema):
            self._rewrite_children(schema, keyword, path=path)
        if "array" in schema.get("type", ()):  # OpenAI and Gemini refuse a list without `items`.
            schema.setdefault("items", {})
        return schema

    def _rewrite_children(self, schema: Json, keyword: str, *, path: str) -> None:
        """Replaces, in place, the schemas that `schema` holds under `keyword`."""
        value = schema[keyword]
        path = f"{path}{keyword}."
        repairs_before = len(self.places)
        if keyword in _HOLDS_ONE_SCHEMA and not isinstance(value, bool):
            schema[keyword] = self.rewrite(value, path=path)
        elif keyword in _HOLDS_A_LIST:
            schema[keyword] = [self.rewrite(each, path=f"{path}{index}.") for index, each in enumerate(value)]
        elif keyword in _HOLDS_NAMED_SCHEMAS:
            schema[keyword] = {name: self.rewrite(each, path=f"{path}{name}.") for name, each in value.items()}

        if len(self.places) > repairs_before:
            # Under these keywords, a looser part would make the whole stricter.
            if keyword == "oneOf":
                schema.setdefault("anyOf", schema.pop("oneOf"))
            elif keyword in ("not", "if"):
                del schema[keyword]

    def _invalid_keywords(self, schema: Json) -> list[str]:
        invalid = {error.path[0] for error in _META_VALIDATOR.iter_errors(_outline(schema))}
        for keyword, value in schema.items():
            if keyword not in invalid and not self._is_usable(keyword, value):
                invalid.add(keyword)
        return [keyword for keyword in schema if keyword in invalid]

    def _is_usable(self, keyword: str, value: Any) -> bool:
        """Finds the faults that the meta-schema lets pass."""
        if keyword == "$ref":
            return self._resolves(value)
        if keyword == "pattern":
            return _compiles(value)
        if keyword == "patternProperties":
            return all(_compiles(pattern) for pattern in value)
        if keyword == "enum":
            return bool(value)
        return not isinstance(value, float) or math.isfinite(value)

    def _resolves(self, reference: str) -> bool:
        try:
            return isinstance(self._resolver.lookup(reference).contents, dict | bool)
        except (Unresolvable, AttributeError, TypeError, ValueError):  # The last three come of a malformed root.
            return False


def _in_current_form(original: Json) -> Json:
    """Returns a copy in which the forms of older drafts, and of programming languages, are translated."""
    schema = dict(original)
    if isinstance(schema.get("type"), str):
        schema["type"] = _type_name(schema["type"])
    elif isinstance(schema.get("type"), list):
        schema["type"] = list(dict.fromkeys(_type_name(str(name)) for name in schema["type"]))

    if isinstance(schema.get("items"), list):
        schema["prefixItems"] = schema.pop("items")
    for exclusive, inclusive in (("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")):
        if schema.get(exclusive) is True and inclusive in schema:
            schema[exclusive] = schema.pop(inclusive)
    if required := _required_names(schema):
        schema["required"] = required
    return schema


def _type_name(written: str) -> str:
    return _TYPES_BY_ALIAS.get(written.lower(), written.lower())


def _required_names(schema: Json) -> list[str]:
    """Returns each required name once, with those of the properties that say `"required": true` of themselves."""
    names = []
    if isinstance(schema.get("required"), list):
        names = [name for name in schema["required"] if isinstance(name, str)]
    if isinstance(schema.get("properties"), dict):
        for name, spec in schema["properties"].items():
            if isinstance(spec, dict) and spec.get("required") is True:
                names.append(name)
    return list(dict.fromkeys(names))


def _outline(schema: Json) -> Json:
    """Returns `schema` with nothing in the schemas that it holds, so that only its own faults remain."""
    outline = dict(schema)
    for keyword, value in schema.items():
        if keyword in _HOLDS_ONE_SCHEMA and value is not None:
            outline[keyword] = True
        elif keyword in _HOLDS_A_LIST and isinstance(value, list):
            outline[keyword] = [True for _ in value]
        elif keyword in _HOLDS_NAMED_SCHEMAS and isinstance(value, dict):
            outline[keyword] = {}
    return outline


def _compiles(pattern: str) -> bool:
    """Says whether arguments can be checked against `pattern` here. Python lacks JavaScript's `\\p{L}`, for one."""
    try:
        re.compile(pattern)
    except (re.error, OverflowError, RecursionError):
        return False
    return True
