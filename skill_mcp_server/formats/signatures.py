"""Finds the public functions of a `tools.py` and their JSON Schemas from its text alone, without importing it."""

import ast
from functools import lru_cache
from typing import NamedTuple

from skill_mcp_server.core.skill import Json
from skill_mcp_server.formats.functions import parse_python
from skill_mcp_server.formats.type_hints import NOT_A_LITERAL, aliases_in, allows_none, literal_value, schema_of

_TYPE_OF_DEFAULT = {str: "string", bool: "boolean"}


class Function(NamedTuple):
    """Describes a function that a model may call."""

    name: str
    description: str
    schema: Json


class _Parameter(NamedTuple):
    name: str
    annotation: ast.expr | None
    default: ast.expr | None


@lru_cache(maxsize=128)
def public_functions(code: str) -> dict[str, Function]:
    """Returns the top-level functions that `__all__` lists, or without one, those with no leading underscore."""
    module = parse_python(code)
    aliases = aliases_in(module)
    exported = literal_value(aliases.get("__all__"))
    functions = {}
    for node in module.body:
        if not isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            continue
        if isinstance(exported, list):
            is_public = node.name in exported
        else:
            is_public = not node.name.startswith("_")
        if is_public:
            functions[node.name] = _describe(node, aliases)
    return functions


def _describe(node: ast.FunctionDef | ast.AsyncFunctionDef, aliases: dict[str, ast.expr]) -> Function:
    # griffe takes 30 ms to import, and only skills with functions need it.
    from skill_mcp_server.formats.docstrings import read_docstring  # noqa: PLC0415

    docstring = read_docstring(ast.get_docstring(node) or "")
    properties = {}
    required = []
    for parameter in _parameters(node.args):
        description = docstring.parameters.get(parameter.name)
        properties[parameter.name] = _parameter_schema(parameter, aliases, description=description)
        # A parameter that allows None may be left out, and the worker then passes None.
        if parameter.default is None and not allows_none(parameter.annotation):
            required.append(parameter.name)
    schema: Json = {"type": "object", "properties": properties, "required": required}
    if node.args.kwarg:
        schema["additionalProperties"] = True
    return Function(node.name, docstring.description, schema)


def _parameters(arguments: ast.arguments) -> list[_Parameter]:
    positional = arguments.posonlyargs + arguments.args
    # The syntax tree lists defaults only for the last positional parameters.
    no_defaults = [None] * (len(positional) - len(arguments.defaults))
    defaults = no_defaults + arguments.defaults + arguments.kw_defaults
    parameters = []
    for argument, default in zip(positional + arguments.kwonlyargs, defaults, strict=True):
        parameters.append(_Parameter(argument.arg, argument.annotation, default))
    return parameters


def _parameter_schema(parameter: _Parameter, aliases: dict[str, ast.expr], *, description: str | None) -> Json:
    default = literal_value(parameter.default)
    schema = schema_of(parameter.annotation, aliases)
    if parameter.annotation is None and type(default) in _TYPE_OF_DEFAULT:
        schema["type"] = _TYPE_OF_DEFAULT[type(default)]
    if description:
        schema["description"] = description
    if default not in (None, NOT_A_LITERAL):
        schema["default"] = default
    return schema
