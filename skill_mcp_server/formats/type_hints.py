"""Turns Python's type annotations into JSON Schemas, from their syntax alone."""

import ast
import json
from typing import Any, NamedTuple

from skill_mcp_server.core.skill import Json

NOT_A_LITERAL = object()

_JSON_TYPES = {
    **dict.fromkeys(("str", "Path", "PurePath", "date", "datetime"), "string"),
    "int": "integer",
    "float": "number",
    "bool": "boolean",
    **dict.fromkeys(("list", "List", "Sequence", "Iterable", "Collection"), "array"),
    **dict.fromkeys(("set", "Set", "frozenset", "tuple", "Tuple"), "array"),
    **dict.fromkeys(("dict", "Dict", "Mapping"), "object"),
}
# An alias may refer to itself, so these two limits bound the work.
_MOST_LEVELS = 6
_MOST_TYPE_ARGUMENTS = 4


class _Type(NamedTuple):
    """Splits an annotation such as `typing.Dict[str, int]` into `Dict` and what stands in the brackets."""

    name: str
    arguments: list[ast.expr]


def aliases_in(module: ast.Module) -> dict[str, ast.expr]:
    """Returns what each top-level variable and class stands for when an annotation names it."""
    variables: dict[str, ast.expr] = {}
    classes: dict[str, ast.expr] = {}
    for node in module.body:
        if isinstance(node, ast.ClassDef):
            classes[node.name] = _class_as_annotation(node)
        elif isinstance(node, ast.Assign | ast.AnnAssign) and node.value:
            targets = node.targets if isinstance(node, ast.Assign) else [node.target]
            for target in targets:
                if isinstance(target, ast.Name):
                    variables[target.id] = node.value
    return variables | classes


def schema_of(annotation: ast.expr | None, aliases: dict[str, ast.expr], *, depth: int = 0) -> Json:
    """Returns the schema for an annotation. One that JSON has no word for allows any value."""
    if depth > _MOST_LEVELS:
        return {}
    if isinstance(annotation, ast.Constant) and isinstance(annotation.value, str):
        return schema_of(_parse_expression(annotation.value), aliases, depth=depth + 1)
    if isinstance(annotation, ast.Name) and annotation.id in aliases:
        return schema_of(aliases[annotation.id], aliases, depth=depth + 1)

    name, arguments = _split_type(annotation)
    if name == "Literal":
        return _enum_schema(arguments)
    argument_schemas = []
    for argument in arguments[:_MOST_TYPE_ARGUMENTS]:
        if not _is_none(argument):
            argument_schemas.append(schema_of(argument, aliases, depth=depth + 1))
    if name in ("Optional", "Union"):
        if not all(map(_is_none, arguments[_MOST_TYPE_ARGUMENTS:])):
            return {}  # A union of only the first members would refuse the others.
        return _union_schema(argument_schemas)
    if name == "Annotated" and argument_schemas:
        return _with_description(argument_schemas[0], notes=arguments[1:])
    if name not in _JSON_TYPES:
        return {}
    if _JSON_TYPES[name] == "array":
        return {"type": "array", "items": _item_schema(arguments, argument_schemas)}
    return {"type": _JSON_TYPES[name]}


def allows_none(annotation: ast.expr | None) -> bool:
    """Says whether None is among the members of a union. `a | b | c` is a union inside another."""
    members = [annotation]
    while members:
        name, arguments = _split_type(members.pop())
        if name == "Optional" or (name == "Union" and any(map(_is_none, arguments))):
            return True
        if name == "Union":
            members += arguments
    return False


def literal_value(node: ast.expr | None) -> Any:
    """Returns the JSON value that `node` spells out, or `NOT_A_LITERAL`."""
    if node is None:
        return NOT_A_LITERAL
    try:
        return json.loads(json.dumps(ast.literal_eval(node), allow_nan=False))
    except (ValueError, TypeError, RecursionError, MemoryError):
        return NOT_A_LITERAL


def _class_as_annotation(node: ast.ClassDef) -> ast.expr:
    """Returns a choice of its values for an enumeration, and an object of its fields for any other class."""
    if any(_split_type(base).name.endswith("Enum") for base in node.bases):
        values = [statement.value for statement in node.body if isinstance(statement, ast.Assign)]
        return ast.Subscript(ast.Name("Literal"), ast.Tuple(values))
    fields = []
    for statement in node.body:
        if isinstance(statement, ast.AnnAssign):
            fields.append(f"{ast.unparse(statement.target)}: {ast.unparse(statement.annotation)}")
    description = ast.Constant(f"Fields: {', '.join(fields)}")
    return ast.Subscript(ast.Name("Annotated"), ast.Tuple([ast.Name("dict"), description]))


def _split_type(node: ast.expr | None) -> _Type:
    if isinstance(node, ast.BinOp):
        return _Type("Union", [node.left, node.right])
    if isinstance(node, ast.Subscript):
        arguments = node.slice.elts if isinstance(node.slice, ast.Tuple) else [node.slice]
        return _Type(_split_type(node.value).name, arguments)
    if isinstance(node, ast.Name):
        return _Type(node.id, [])
    if isinstance(node, ast.Attribute):
        return _Type(node.attr, [])
    return _Type("", [])


def _enum_schema(choices: list[ast.expr]) -> Json:
    values = []
    json_types = set()
    for choice in choices:
        value = literal_value(choice)
        if value not in (None, NOT_A_LITERAL):
            values.append(value)
            json_types.add(_JSON_TYPES.get(type(value).__name__))
    schema: Json = {}
    if len(json_types) == 1:
        schema["type"] = json_types.pop()
    if values:
        schema["enum"] = values
    return schema


def _union_schema(members: list[Json]) -> Json:
    options: list[Json] = []
    for member in members:
        for option in member.get("anyOf", [member]):
            if option not in options:
                options.append(option)
    if not options or {} in options:
        return {}
    if len(options) == 1:
        return options[0]
    return {"anyOf": options}


def _with_description(schema: Json, *, notes: list[ast.expr]) -> Json:
    for note in notes:
        value = literal_value(note)
        if isinstance(value, str):
            return schema | {"description": value}
    return schema


def _item_schema(arguments: list[ast.expr], argument_schemas: list[Json]) -> Json:
    """Returns the schema that all of a collection's items share. A tuple of mixed types allows any item."""
    if not argument_schemas:
        return {}
    first = argument_schemas[0]
    if _is_ellipsis(arguments[-1]) or all(schema == first for schema in argument_schemas):
        return first
    return {}


def _is_none(node: ast.expr) -> bool:
    return isinstance(node, ast.Constant) and node.value is None


def _is_ellipsis(node: ast.expr) -> bool:
    return isinstance(node, ast.Constant) and node.value is Ellipsis


def _parse_expression(text: str) -> ast.expr | None:
    try:
        return ast.parse(text, mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None
