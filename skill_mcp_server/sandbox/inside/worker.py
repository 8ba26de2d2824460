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
from collections.abc import Callable, Iterable, Mapping
from typing import Any

_loop: Any = None


def load(path: str, code: str) -> types.ModuleType:
    """From the text that the schemas were made from, which a bad edit on disk does not affect."""
    module = sys.modules["tools"] = types.ModuleType("tools")
    module.__file__ = path
    linecache.cache[path] = (len(code), None, code.splitlines(keepends=True), path)
    exec(compile(code, path, "exec"), module.__dict__)
    return module


def call(function: Callable[..., Any], arguments: dict[str, Any]) -> Any:
    global _loop
    positional, hints = [], hints_of(function)
    for name, parameter in inspect.signature(function).parameters.items():
        if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            continue
        value = arguments.pop(name, None if parameter.default is parameter.empty else parameter.default)
        value = converted(value, hints.get(name))
        if parameter.kind is parameter.POSITIONAL_ONLY:
            positional.append(value)
        else:
            arguments[name] = value
    result = function(*positional, **arguments)
    if inspect.isawaitable(result):
        import asyncio

        # One loop for all calls, since a module may keep a client that belongs to it.
        _loop = _loop or asyncio.new_event_loop()
        result = _loop.run_until_complete(result)
    return result


def hints_of(holder: Any) -> dict[str, Any]:
    try:
        return typing.get_type_hints(holder)
    except Exception:  # A name that exists only for type checkers.
        return {}


def converted(value: Any, hint: Any) -> Any:
    """JSON data as the type that the function declares, where JSON has no such type."""
    options = [each for each in typing.get_args(hint) if each is not type(None)]
    if isinstance(value, list) and typing.get_origin(hint) in (list, set, tuple):
        items = [converted(item, options[0]) for item in value] if len(options) == 1 else value
        return typing.get_origin(hint)(items)
    if len(options) == 1 and typing.get_origin(hint) in (typing.Union, types.UnionType):
        return converted(value, options[0])
    if value is None or type(hint) is types.GenericAlias or not isinstance(hint, type):
        return value
    if issubclass(hint, (pathlib.PurePath, enum.Enum)):
        return hint(value)
    if issubclass(hint, datetime.date) and isinstance(value, str):
        return hint.fromisoformat(value)
    if dataclasses.is_dataclass(hint) and isinstance(value, dict):
        return hint(**{name: converted(item, hints_of(hint).get(name)) for name, item in value.items()})
    return hint.model_validate(value) if hasattr(hint, "model_validate") else value


def plain(value: Any) -> Any:
    """`value` as JSON data, also when it is a table, an array, a dataclass or a date."""
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if value is None or isinstance(value, (str, int)):
        return value
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return plain(dataclasses.asdict(value))
    if isinstance(value, enum.Enum):
        return plain(value.value)
    for method in ("model_dump", "to_dict", "tolist", "isoformat"):
        if hasattr(value, method):
            return plain(getattr(value, method)())
    if isinstance(value, Iterable) and not isinstance(value, (bytes, bytearray)):
        return [plain(item) for item in value]
    return str(value)


def describe(error: BaseException, folder: str) -> str:
    """Its message, and the last place in the skill's own code that it passed through."""
    message = f"{type(error).__name__}: {error}"
    own = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename.startswith(folder + os.sep)]
    if not own:
        return message
    frame = own[-1]
    return f"{message}\nat {os.path.relpath(frame.filename, folder)}:{frame.lineno}, in {frame.name}: {frame.line}"


def main() -> None:
    # The pipes move to private descriptors, so that `print` and `input` cannot touch the protocol.
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    sys.path[:] = [entry for entry in sys.path if entry != os.path.dirname(__file__)]
    start, module = os.getcwd(), None
    for line in requests:
        request = json.loads(line)
        try:
            os.chdir(start)
            module = module or load(request["path"], request["code"])
            reply = json.dumps({"value": plain(call(getattr(module, request["function"]), request["arguments"]))})
        except BaseException as error:
            reply = json.dumps({"error": describe(error, os.path.dirname(request["path"])), "loaded": bool(module)})
        sys.stdout.flush()
        replies.write(reply.encode() + b"\n")
        replies.flush()


if __name__ == "__main__":
    main()
