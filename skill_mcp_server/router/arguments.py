"""Arguments as models send them, to arguments as a schema wants them.

Models send a list as JSON text, a number as text, and null for what they mean to leave out. All that is accepted.
"""

import json
import math
from typing import Any

from skill_mcp_server.core.errors import Error
from skill_mcp_server.core.names import suggestion
from skill_mcp_server.core.skill import Json
from skill_mcp_server.core.text import quote, shorten
from skill_mcp_server.formats.evaluator import Evaluator

_TYPES: dict[str, tuple[type, ...]] = {
    "string": (str,),
    "integer": (int,),
    "number": (int, float),
    "boolean": (bool,),
    "array": (list,),
    "object": (dict,),
    "null": (type(None),),
}
_WORDS = {"string": "text", "integer": "a whole number", "number": "a number", "boolean": "true or false"}
_WORDS |= {"array": "a list", "object": "an object", "null": "null"}
# A schema with any other keyword is also applied in full, in a child process, since a `pattern` can hang.
_APPLIED_HERE = {"type", "properties", "required", "items", "enum", "default", "description", "title", "examples"}


class _MismatchError(Exception):
    pass


async def validated(
    schema: Json, arguments: Json, *, subject: str, evaluator: Evaluator, foreign: bool = False
) -> Json:
    """`arguments` in their declared types, with defaults filled in. A `foreign` schema's are left to its server."""
    try:
        values: Json = _conform(schema, arguments, "", foreign)
        violation = None if _is_simple(schema) else await evaluator.violation(schema, values)
    except _MismatchError as mismatch:
        violation = str(mismatch)
    except RecursionError:
        violation = "they nest too deeply"
    if violation:
        raise Error(f"Bad arguments for {subject}: {violation.rstrip('.')}. It takes: {describe(schema)}.")
    return values


def describe(schema: Json, *, only_required: bool = False) -> str:
    """The parameters in a line."""
    parts = []
    for name, spec in schema.get("properties", {}).items():
        required = name in schema.get("required", ())
        spec = spec if isinstance(spec, dict) else {}
        kind = " or ".join(map(str, spec.get("enum", ()))) or spec.get("type", "any")
        if required or not only_required:
            parts.append(f"{name} ({kind}{'' if required else ', optional'})")
    return shorten(", ".join(parts), 1000) or ("" if only_required else "no arguments")


def _is_simple(schema: Any) -> bool:
    if not isinstance(schema, dict) or not schema.keys() <= _APPLIED_HERE:
        return False
    return all(map(_is_simple, schema.get("properties", {}).values())) and (
        "items" not in schema or _is_simple(schema["items"])
    )


def _conform(schema: Any, value: Any, place: str, foreign: bool) -> Any:
    if not isinstance(schema, dict):
        return value
    kinds = schema.get("type", [])
    value = _as_one_of([kinds] if isinstance(kinds, str) else kinds, value, place)
    if "enum" in schema and value not in schema["enum"]:
        alike = [each for each in schema["enum"] if str(each).casefold() == str(value).casefold()]
        if len(alike) != 1:
            raise _MismatchError(
                f"{place} is {_shown(value)}, but must be one of {', '.join(map(str, schema['enum']))}"
            )
        return alike[0]
    if isinstance(value, list) and "items" in schema:
        return [_conform(schema["items"], item, f"{place}[{index}]", foreign) for index, item in enumerate(value)]
    if isinstance(value, dict) and "properties" in schema:
        return _conform_object(schema, value, f"{place}." if place else "", foreign)
    return value


def _conform_object(schema: Json, given: Json, prefix: str, foreign: bool) -> Json:
    properties, required = schema["properties"], schema.get("required", ())
    defaults = {
        name: spec["default"] for name, spec in properties.items() if isinstance(spec, dict) and "default" in spec
    }
    values = {} if foreign else defaults
    # A mistyped name would otherwise be dropped in silence. A schema can say that it wants other names.
    is_open = foreign or bool(prefix) or bool(schema.keys() - _APPLIED_HERE - {"$schema", "$defs"})
    for name, value in given.items():
        spec = properties.get(name)
        if value is None and not ((foreign or name in required) and _allows_null(spec)):
            continue
        if spec is None and not is_open and name not in required:
            raise _MismatchError(f"there is no argument {quote(name)}.{suggestion(name, properties)}")
        values[name] = _conform(spec, value, prefix + name, foreign)
    if missing := [prefix + name for name in required if name not in values]:
        raise _MismatchError(f"{', '.join(missing)} {'is' if len(missing) == 1 else 'are'} required")
    return values


def _allows_null(spec: Any) -> bool:
    return not isinstance(spec, dict) or "null" in spec.get("type", "null")


def _as_one_of(kinds: list[str], value: Any, place: str) -> Any:
    accepted = tuple(each for kind in kinds for each in _TYPES.get(kind, ()))
    if not accepted or type(value) in accepted:
        return value
    meant = _parsed(value) if isinstance(value, str) else value
    if type(meant) in accepted and not (isinstance(meant, float) and not math.isfinite(meant)):
        return meant
    if int in accepted and isinstance(meant, float) and meant.is_integer():
        return int(meant)
    if str in accepted and isinstance(value, int | float):
        return json.dumps(value)
    if value == "" and dict in accepted:
        return {}
    raise _MismatchError(
        f"{place} is {_shown(value)}, but must be {' or '.join(_WORDS.get(kind, kind) for kind in kinds)}"
    )


def _parsed(text: str) -> Any:
    try:
        return json.loads(text.lower() if text in ("True", "False") else text)
    except ValueError:
        return text


def _shown(value: Any) -> str:
    return shorten(json.dumps(value, ensure_ascii=False)[:200], 80)
