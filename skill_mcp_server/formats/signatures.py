"""The public functions of a `tools.py` and their JSON Schemas, from its text alone: it is never imported here."""

import ast
import json
from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple

import griffe

from skill_mcp_server.core.skill import Json
from skill_mcp_server.formats.functions import parse_python

_TYPES = {
    spelling: name
    for name, spellings in {
        "string": ("str", "Path", "PurePath", "date", "datetime"),
        "integer": ("int",),
        "number": ("float",),
        "boolean": ("bool",),
        "array": ("list", "List", "Sequence", "Iterable", "Collection", "set", "Set", "frozenset", "tuple", "Tuple"),
        "object": ("dict", "Dict", "Mapping"),
    }.items()
    for spelling in spellings
}
_STYLES: list[Callable[..., list[griffe.DocstringSection]]] = [
    griffe.parse_google,
    griffe.parse_numpy,
    griffe.parse_sphinx,
]
_NO_VALUE = object()


class Function(NamedTuple):
    name: str
    description: str
    schema: Json


@lru_cache(maxsize=128)
def public_functions(code: str) -> dict[str, Function]:
    """Those at the top level whose name has no leading underscore, and is in `__all__` if there is one."""
    module = parse_python(code)
    aliases = {
        target.id: node.value
        for node in module.body
        if isinstance(node, ast.Assign | ast.AnnAssign) and node.value
        for target in (node.targets if isinstance(node, ast.Assign) else [node.target])
        if isinstance(target, ast.Name)
    }
    aliases |= {node.name: _class_as_annotation(node) for node in module.body if isinstance(node, ast.ClassDef)}
    exported = _literal(aliases.get("__all__"))
    return {
        node.name: _function(node, aliases)
        for node in module.body
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef)
        and (node.name in exported if isinstance(exported, list) else not node.name.startswith("_"))
    }


def _class_as_annotation(node: ast.ClassDef) -> ast.expr:
    """An enumeration is a choice of its values. Any other class is given as an object of its fields."""
    if any(_generic(base)[0].endswith("Enum") for base in node.bases):
        values = [each.value for each in node.body if isinstance(each, ast.Assign)]
        return ast.Subscript(ast.Name("Literal"), ast.Tuple(values))
    fields = ", ".join(
        f"{ast.unparse(each.target)}: {ast.unparse(each.annotation)}"
        for each in node.body
        if isinstance(each, ast.AnnAssign)
    )
    return ast.Subscript(ast.Name("Annotated"), ast.Tuple([ast.Name("dict"), ast.Constant(f"Fields: {fields}")]))


def _function(node: ast.FunctionDef | ast.AsyncFunctionDef, aliases: dict[str, ast.expr]) -> Function:
    description, documented = _read_docstring(ast.get_docstring(node) or "")
    positional = node.args.posonlyargs + node.args.args
    defaults = [None] * (len(positional) - len(node.args.defaults)) + node.args.defaults + node.args.kw_defaults
    properties, required = {}, []
    for argument, default in zip(positional + node.args.kwonlyargs, defaults, strict=True):
        value = _literal(default)
        schema = _schema(argument.annotation, aliases)
        if not argument.annotation and type(value) in (str, bool):
            schema = {"type": _TYPES[type(value).__name__]}
        if documented.get(argument.arg):
            schema["description"] = documented[argument.arg]
        if default is None:
            required += [] if _allows_none(argument.annotation) else [argument.arg]
        elif value not in (None, _NO_VALUE):
            schema["default"] = value
        properties[argument.arg] = schema
    whole = {"type": "object", "properties": properties, "required": required}
    return Function(node.name, description, whole | ({"additionalProperties": True} if node.args.kwarg else {}))


def _read_docstring(text: str) -> tuple[str, dict[str, str]]:
    prose = []
    parameters: dict[str, str] = {}
    # griffe's own guess at the style misses short docstrings.
    readings = [parse(griffe.Docstring(text), warnings=False) for parse in _STYLES]
    for section in max(readings, key=lambda sections: sum(each.kind != "text" for each in sections)):
        if isinstance(section, griffe.DocstringSectionText):
            prose.append(section.value)
        elif isinstance(section, griffe.DocstringSectionParameters):
            parameters |= {each.name: " ".join(each.description.split()) for each in section.value}
        elif isinstance(section, griffe.DocstringSectionReturns):
            prose.append(f"Returns: {' '.join(each.description for each in section.value)}")
    return " ".join(" ".join(prose).split()), parameters


def _schema(node: ast.expr | None, aliases: dict[str, ast.expr], depth: int = 0) -> Json:
    """An annotation that JSON has no word for allows any value."""
    if depth > 6:
        return {}
    if isinstance(node, ast.Constant) and isinstance(node.value, str):
        return _schema(_expression(node.value), aliases, depth + 1)
    if isinstance(node, ast.Name) and node.id in aliases:
        return _schema(aliases[node.id], aliases, depth + 1)
    name, arguments = _generic(node)
    if name == "Literal":
        values = [value for value in map(_literal, arguments) if value not in (None, _NO_VALUE)]
        types = {_TYPES.get(type(value).__name__) for value in values}
        return ({"type": types.pop()} if len(types) == 1 else {}) | ({"enum": values} if values else {})
    inner = [_schema(each, aliases, depth + 1) for each in arguments[:4] if _literal(each) is not None]
    if name in ("Optional", "Union"):
        return _union(inner)
    if name == "Annotated" and inner:
        notes = [value for value in map(_literal, arguments[1:]) if isinstance(value, str)]
        return inner[0] | ({"description": notes[0]} if notes else {})
    if _TYPES.get(name) == "array":
        uniform = len(inner) == 1 or (inner and _is_ellipsis(arguments[-1])) or all(each == inner[0] for each in inner)
        return {"type": "array", "items": inner[0] if inner and uniform else {}}
    return {"type": _TYPES[name]} if name in _TYPES else {}


def _generic(node: ast.expr | None) -> tuple[str, list[ast.expr]]:
    if isinstance(node, ast.BinOp):
        return "Union", [node.left, node.right]
    if isinstance(node, ast.Subscript):
        return _generic(node.value)[0], node.slice.elts if isinstance(node.slice, ast.Tuple) else [node.slice]
    return (node.id if isinstance(node, ast.Name) else node.attr if isinstance(node, ast.Attribute) else ""), []


def _union(options: list[Json]) -> Json:
    flat = [each for option in options for each in option.get("anyOf", [option])]
    unique = [each for index, each in enumerate(flat) if each not in flat[:index]]
    if {} in unique or not unique:
        return {}
    return unique[0] if len(unique) == 1 else {"anyOf": unique}


def _allows_none(annotation: ast.expr | None) -> bool:
    """Such a parameter may be left out, and the worker then passes None."""
    name, arguments = _generic(annotation)
    return name == "Optional" or (name == "Union" and any(_literal(each) is None for each in arguments))


def _is_ellipsis(node: ast.expr) -> bool:
    return isinstance(node, ast.Constant) and node.value is Ellipsis


def _expression(text: str) -> ast.expr | None:
    try:
        return ast.parse(text, mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None


def _literal(node: ast.expr | None) -> Any:
    """The JSON value that `node` spells out, or `_NO_VALUE`."""
    try:
        return json.loads(json.dumps(ast.literal_eval(node), allow_nan=False)) if node else _NO_VALUE
    except (ValueError, TypeError, RecursionError, MemoryError):
        return _NO_VALUE
