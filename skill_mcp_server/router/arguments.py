"""Turns arguments as models send them into arguments as a schema wants them.

Models send a list as JSON text, a number as text, and null for what they mean to leave out. All that is accepted.
"""

import json
import math
from typing import Any

from skill_mcp_server.core import limits
from skill_mcp_server.core.deep_json import values_at_depth
from skill_mcp_server.core.errors import Error
from skill_mcp_server.core.names import suggestion
from skill_mcp_server.core.skill import Json
from skill_mcp_server.core.text import quote, shorten
from skill_mcp_server.formats.evaluator import Evaluator

_PYTHON_TYPES: dict[str, tuple[type, ...]] = {
    "string": (str,),
    "integer": (int,),
    "number": (int, float),
    "boolean": (bool,),
    "array": (list,),
    "object": (dict,),
    "null": (type(None),),
}
_TYPES_IN_WORDS = {
    "string": "text",
    "integer": "a whole number",
    "number": "a number",
    "boolean": "true or false",
    "array": "a list",
    "object": "an object",
    "null": "null",
}
# A schema with any other keyword is also applied in full, in a child process, since a `pattern` can hang.
_SIMPLE_KEYWORDS = {"type", "properties", "required", "items", "enum", "default", "description", "title", "examples"}
# Any other keyword could be a schema's way to say that it wants names beside its `properties`.
_CLOSED_KEYWORDS = _SIMPLE_KEYWORDS | {"$schema", "$defs"}
_MOST_DESCRIPTION_CHARS = 1000


class _MismatchError(Exception):
    """Says how a value differs from what its schema wants."""


def check_depth(arguments: Json) -> None:
    """Raises an error if the arguments nest so deeply that copying or checking them could overflow the stack."""
    deepest = values_at_depth(arguments, limits.ARGUMENT_DEPTH)
    if any(isinstance(value, dict | list) for value in deepest):
        raise Error(
            f"The arguments nest deeper than the limit of {limits.ARGUMENT_DEPTH} levels. Pass such data as a file."
        )


async def validated(
    schema: Json, arguments: Json, *, subject: str, evaluator: Evaluator, foreign: bool = False
) -> Json:
    """Returns `arguments` in their declared types, with defaults filled in.

    A `foreign` schema is another server's, so its defaults and any unknown names are left to that server.
    """
    violation = None
    try:
        values: Json = _conform(schema, arguments, path="", foreign=foreign)
        check_depth(values)  # Text may have turned out to be JSON.
        if not _is_simple(schema):
            violation = await evaluator.violation(schema, values)
    except _MismatchError as mismatch:
        violation = str(mismatch)
    except RecursionError:
        violation = "they nest too deeply"
    if violation:
        raise Error(f"Bad arguments for {subject}: {violation.rstrip('.')}. It takes: {describe(schema)}.")
    return values


def describe(schema: Json, *, only_required: bool = False) -> str:
    """Returns the parameters in one line, such as `n (integer), size (small or large, optional)`."""
    parameters = []
    for name, spec in schema.get("properties", {}).items():
        if name in schema.get("required", ()):
            parameters.append(f"{name} ({_describe_values(spec)})")
        elif not only_required:
            parameters.append(f"{name} ({_describe_values(spec)}, optional)")
    if not parameters and not only_required:
        return "no arguments"
    return shorten(", ".join(parameters), _MOST_DESCRIPTION_CHARS)


def _describe_values(spec: Any) -> str:
    if not isinstance(spec, dict):
        return "any"
    choices = " or ".join(map(str, spec.get("enum", ())))
    return choices or str(spec.get("type", "any"))


def _is_simple(schema: Any) -> bool:
    """Says whether `_conform` checks everything that `schema` asks for."""
    if not isinstance(schema, dict) or not _SIMPLE_KEYWORDS.issuperset(schema):
        return False
    for spec in schema.get("properties", {}).values():
        if not _is_simple(spec):
            return False
    return "items" not in schema or _is_simple(schema["items"])


def _conform(schema: Any, value: Any, *, path: str, foreign: bool) -> Any:
    """Returns `value` as `schema` wants it. `path` names it in messages, such as `rows[2].name`."""
    if not isinstance(schema, dict):
        return value
    type_names = schema.get("type", [])
    if isinstance(type_names, str):
        type_names = [type_names]
    value = _coerce(value, type_names, path=path)

    if "enum" in schema and value not in schema["enum"]:
        return _choice_ignoring_case(value, schema["enum"], path=path)
    if isinstance(value, list) and "items" in schema:
        items = []
        for index, item in enumerate(value):
            items.append(_conform(schema["items"], item, path=f"{path}[{index}]", foreign=foreign))
        return items
    if isinstance(value, dict) and "properties" in schema:
        return _conform_object(schema, value, path=path, foreign=foreign)
    return value


def _conform_object(schema: Json, given: Json, *, path: str, foreign: bool) -> Json:
    properties = schema["properties"]
    required = schema.get("required", ())
    prefix = f"{path}." if path else ""
    # A mistyped name would otherwise be dropped in silence.
    refuses_unknown_names = not foreign and not path and _CLOSED_KEYWORDS.issuperset(schema)

    values = {} if foreign else _defaults(properties)
    for name, value in given.items():
        spec = properties.get(name)
        if value is None:
            may_mean_null = foreign or name in required
            if not (may_mean_null and _allows_null(spec)):
                continue
        if spec is None and refuses_unknown_names and name not in required:
            raise _MismatchError(f"there is no argument {quote(name)}.{suggestion(name, properties)}")
        values[name] = _conform(spec, value, path=prefix + name, foreign=foreign)

    missing = [prefix + name for name in required if name not in values]
    if missing:
        verb = "is" if len(missing) == 1 else "are"
        raise _MismatchError(f"{', '.join(missing)} {verb} required")
    return values


def _defaults(properties: Json) -> Json:
    defaults = {}
    for name, spec in properties.items():
        if isinstance(spec, dict) and "default" in spec:
            defaults[name] = spec["default"]
    return defaults


def _allows_null(spec: Any) -> bool:
    if not isinstance(spec, dict) or "type" not in spec:
        return True
    return "null" in spec["type"]


def _choice_ignoring_case(value: Any, choices: list[Any], *, path: str) -> Any:
    wanted = str(value).casefold()
    matches = [choice for choice in choices if str(choice).casefold() == wanted]
    if len(matches) != 1:
        listed = ", ".join(map(str, choices))
        raise _MismatchError(f"{path} is {_shown(value)}, but must be one of {listed}")
    return matches[0]


def _coerce(value: Any, type_names: list[str], *, path: str) -> Any:
    """Returns `value` as one of the named JSON types, converted if it is plain what was meant."""
    accepted: list[type] = []
    for name in type_names:
        accepted += _PYTHON_TYPES.get(name, ())
    if not accepted or type(value) in accepted:
        return value

    meant = _parse_if_json(value)
    is_nan_or_infinite = isinstance(meant, float) and not math.isfinite(meant)
    if type(meant) in accepted and not is_nan_or_infinite:
        return meant
    if int in accepted and isinstance(meant, float) and meant.is_integer():
        return int(meant)
    if str in accepted and isinstance(value, int | float):
        return json.dumps(value)
    if dict in accepted and value == "":
        return {}
    expected = " or ".join(_TYPES_IN_WORDS.get(name, name) for name in type_names)
    raise _MismatchError(f"{path} is {_shown(value)}, but must be {expected}")


def _parse_if_json(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    if value in ("True", "False"):
        return value == "True"
    try:
        return json.loads(value)
    except ValueError:
        return value


def _shown(value: Any) -> str:
    """Returns the start of `value` as JSON, for a message."""
    start = json.dumps(value, ensure_ascii=False)[:200]
    return shorten(start, 80)
