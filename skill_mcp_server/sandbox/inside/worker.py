"""Holds one skill's `tools.py` in memory and calls its functions: one JSON request a line in, one reply a line out."""

import dataclasses
import datetime
import enum
import inspect
import json
import linecache
import math
import os
import pathlib
import sys
import traceback
import types
import typing
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Any

_STDIN = 0
_STDOUT = 1
_STDERR = 2
# The methods by which pydantic's models, pandas' tables, numpy's arrays and dates turn into plain data.
_EXPORT_METHODS = ("model_dump", "to_dict", "tolist", "isoformat")
# These are the types for which a JSON array stands. A list already is each of the abstract ones.
_CONCRETE_COLLECTIONS = (list, set, frozenset, tuple)
_ABSTRACT_COLLECTIONS = (Sequence, Collection, Iterable)


class Worker:
    """Answers requests, and keeps the module and its event loop from one to the next."""

    def __init__(self) -> None:
        self._start_folder = os.getcwd()
        self._module: types.ModuleType | None = None
        self._loop: Any = None

    def answer(self, request: dict[str, Any]) -> str:
        """Calls the function that `request` names, and returns the reply as JSON."""
        try:
            os.chdir(self._start_folder)
            if self._module is None:
                self._module = load_module(path=request["path"], code=request["code"])
            function = getattr(self._module, request["function"])
            result = call(function, request["arguments"])
            if inspect.isawaitable(result):
                result = self._run_to_completion(result)
            return json.dumps({"value": to_json_data(result)})
        except BaseException as error:
            message = describe(error, skill_folder=os.path.dirname(request["path"]))
            return json.dumps({"error": message, "loaded": self._module is not None})

    def _run_to_completion(self, awaitable: Any) -> Any:
        # Importing asyncio takes 40 ms, and most functions are not async.
        import asyncio  # noqa: PLC0415

        # All calls share one loop, since a module may keep a client that belongs to it.
        if self._loop is None:
            self._loop = asyncio.new_event_loop()
        return self._loop.run_until_complete(awaitable)


def load_module(*, path: str, code: str) -> types.ModuleType:
    """Runs `code` as the module `tools`."""
    # That is the text that the schemas were made from, which a bad edit on disk does not affect.
    module = types.ModuleType("tools")
    module.__file__ = path
    sys.modules["tools"] = module
    # Without a modification time, tracebacks quote these lines and never read the file.
    modified_at = None
    linecache.cache[path] = (len(code), modified_at, code.splitlines(keepends=True), path)
    exec(compile(code, path, "exec"), module.__dict__)
    return module


def call(function: Callable[..., Any], arguments: dict[str, Any]) -> Any:
    """Calls `function` with `arguments` in their declared types. A missing one without a default is None."""
    hints = type_hints_of(function)
    positional = []
    keywords = dict(arguments)
    for name, parameter in inspect.signature(function).parameters.items():
        if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            continue
        if name in keywords:
            value = keywords.pop(name)
        elif parameter.default is not parameter.empty:
            value = parameter.default
        else:
            value = None

        value = from_json_data(value, hints.get(name))
        if parameter.kind is parameter.POSITIONAL_ONLY:
            positional.append(value)
        else:
            keywords[name] = value
    return function(*positional, **keywords)


def type_hints_of(function_or_class: Any) -> dict[str, Any]:
    try:
        return typing.get_type_hints(function_or_class)
    except Exception:  # A hint may use a name that exists only for type checkers.
        return {}


def from_json_data(value: Any, hint: Any) -> Any:
    """Returns JSON data as the type that `hint` declares, where JSON has no such type."""
    origin = typing.get_origin(hint) or hint
    inner_hints = [inner for inner in typing.get_args(hint) if inner not in (types.NoneType, Ellipsis)]

    if origin in _CONCRETE_COLLECTIONS and isinstance(value, list):
        return origin(items_from_json_data(value, inner_hints))
    if origin in _ABSTRACT_COLLECTIONS and isinstance(value, list):
        return items_from_json_data(value, inner_hints)
    if origin in (dict, Mapping) and isinstance(value, dict) and len(inner_hints) == 2:
        _key_hint, item_hint = inner_hints
        return {key: from_json_data(item, item_hint) for key, item in value.items()}

    is_optional = origin in (typing.Union, types.UnionType) and len(inner_hints) == 1
    if is_optional:
        return from_json_data(value, inner_hints[0])

    is_plain_class = type(hint) is not types.GenericAlias and isinstance(hint, type)
    if is_plain_class and value is not None:
        return to_instance(value, hint)
    return value


def items_from_json_data(items: list[Any], hints: list[Any]) -> list[Any]:
    """Converts the items of a collection. There is one hint for them all or, in a tuple, one for each."""
    if len(hints) == 1:
        return [from_json_data(item, hints[0]) for item in items]
    if len(hints) == len(items):
        return [from_json_data(item, hint) for item, hint in zip(items, hints, strict=True)]
    return items


def to_instance(value: Any, cls: Any) -> Any:
    """Returns `value` as a path, an enum's member, a date, a dataclass or a pydantic model, if `cls` is one."""
    if issubclass(cls, (pathlib.PurePath, enum.Enum)):
        return cls(value)
    if issubclass(cls, datetime.date) and isinstance(value, str):
        return cls.fromisoformat(value)
    if isinstance(cls, type) and dataclasses.is_dataclass(cls) and isinstance(value, dict):
        hints = type_hints_of(cls)
        fields = {name: from_json_data(item, hints.get(name)) for name, item in value.items()}
        return cls(**fields)
    if hasattr(cls, "model_validate"):
        return cls.model_validate(value)
    return value


def to_json_data(value: Any) -> Any:
    """Returns `value` as JSON data, also when it is a table, an array, a dataclass or a date."""
    if isinstance(value, float) and not math.isfinite(value):
        return None
    if value is None or isinstance(value, (str, int, float)):
        return value
    if isinstance(value, Mapping):
        return {str(key): to_json_data(item) for key, item in value.items()}
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return to_json_data(dataclasses.asdict(value))
    if isinstance(value, enum.Enum):
        return to_json_data(value.value)
    for name in _EXPORT_METHODS:
        if hasattr(value, name):
            export = getattr(value, name)
            return to_json_data(export())
    if isinstance(value, Iterable) and not isinstance(value, (bytes, bytearray)):
        return [to_json_data(item) for item in value]
    return str(value)


def describe(error: BaseException, *, skill_folder: str) -> str:
    """Returns the error's message, and the last place in the skill's own code that it passed through."""
    message = f"{type(error).__name__}: {error}"
    for frame in reversed(traceback.extract_tb(error.__traceback__)):
        if frame.filename.startswith(skill_folder + os.sep):
            file = os.path.relpath(frame.filename, skill_folder)
            return f"{message}\nat {file}:{frame.lineno}, in {frame.name}: {frame.line}"
    return message


def main() -> None:
    # The pipes move to private descriptors, so that `print` and `input` cannot touch the protocol.
    requests = os.fdopen(os.dup(_STDIN), "rb")
    replies = os.fdopen(os.dup(_STDOUT), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), _STDIN)
    os.dup2(_STDERR, _STDOUT)
    # The modules beside this one are not for the skill to import.
    own_folder = os.path.dirname(__file__)
    sys.path[:] = [entry for entry in sys.path if entry != own_folder]

    worker = Worker()
    for line in requests:
        reply = worker.answer(json.loads(line))
        sys.stdout.flush()
        replies.write(reply.encode() + b"\n")
        replies.flush()


if __name__ == "__main__":
    main()
