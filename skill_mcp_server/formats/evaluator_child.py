"""Runs as the evaluator's child process, which reads one JSON request a line and writes one reply a line."""

import json
import re
import signal
import sys
from contextlib import suppress
from functools import lru_cache
from typing import Any

from jinja2 import ChainableUndefined, Template, Undefined
from jinja2.exceptions import SecurityError
from jinja2.sandbox import ImmutableSandboxedEnvironment

if sys.platform != "win32":
    import resource

MIB = 1024 * 1024
MEMORY_BYTES = 256 * MIB
MESSAGE_CHARS = 500


class Undeclared(ChainableUndefined):
    """Stands for an undeclared name. It may be tested and given a default, but printing it is an error."""

    __slots__ = ()
    __str__ = Undefined._fail_with_undefined_error


class Sandbox(ImmutableSandboxedEnvironment):
    """Keeps a template from changing its values and from reaching Python's internals."""

    def getattr(self, obj: Any, attribute: str) -> Any:
        # `order.items` means the order's items, not the method.
        if isinstance(obj, dict) and attribute in obj:
            return obj[attribute]
        return super().getattr(obj, attribute)

    def unsafe_undefined(self, obj: Any, attribute: str) -> Undefined:
        raise SecurityError(f"a template may not use the attribute {attribute!r}")


ENVIRONMENT = Sandbox(undefined=Undeclared, extensions=["jinja2.ext.loopcontrols"], keep_trailing_newline=True)
LONE_EXPRESSION = re.compile(r"\s*\{\{-?(?P<source>(?:(?!\{\{|\}\}).)*?)-?\}\}\s*", re.DOTALL)


@lru_cache(maxsize=64)
def compiled_template(template: str) -> Template:
    return ENVIRONMENT.from_string(template)


@lru_cache(maxsize=256)
def compiled_expression(source: str) -> Any:
    return ENVIRONMENT.compile_expression(source, undefined_to_none=False)


def render(template: str, values: dict[str, Any], *, size: int) -> str:
    parts = []
    total = 0
    for part in compiled_template(template).generate(values):
        if len(part) > size:  # Encoding a huge part could use up the memory.
            total += len(part)
        else:
            total += len(part.encode(errors="replace"))
        if total > size:
            raise OverflowError(f"its text is over the limit of {size // MIB} MiB")
        parts.append(part)
    return "".join(parts)


def fill(value: Any, values: dict[str, Any], *, size: int, truth: bool) -> Any:
    """Renders each text in `value`. A lone expression keeps its type, or with `truth` gives true or false."""
    if isinstance(value, dict):
        return {key: fill(item, values, size=size, truth=truth) for key, item in value.items()}
    if isinstance(value, list):
        return [fill(item, values, size=size, truth=truth) for item in value]
    is_template = isinstance(value, str) and ("{{" in value or "{%" in value)
    if not is_template:
        return value
    lone_expression = LONE_EXPRESSION.fullmatch(value)
    if not lone_expression:
        return render(value, values, size=size)
    result = compiled_expression(lone_expression["source"])(values)
    if truth:
        return bool(result)
    return json.loads(json.dumps(result, default=as_json_data))


def as_json_data(value: Any) -> Any:
    """Converts what an expression can give and JSON cannot hold: an undefined name, or an iterator."""
    if isinstance(value, Undefined):
        return str(value) or None  # This raises for an undeclared name.
    return list(value)


def violation(schema: dict[str, Any], value: Any) -> str | None:
    # Importing these takes 100 ms, which a child that only renders templates need not wait for.
    from jsonschema import Draft202012Validator, exceptions, validators  # noqa: PLC0415
    from referencing import Registry  # noqa: PLC0415

    validator_class = validators.validator_for(schema, Draft202012Validator)
    # With an empty registry, a `$ref` to a URL or a file is an error instead of a download.
    validator = validator_class(schema, registry=Registry())
    error = exceptions.best_match(validator.iter_errors(value))
    if error is None:
        return None
    place = ".".join(map(str, error.absolute_path))
    message: str = error.message[:MESSAGE_CHARS]
    return f"{place}: {message}" if place else message


def answer(request: dict[str, Any], *, size: int) -> dict[str, Any]:
    try:
        if request["subject"] == "schema":
            return {"value": violation(request["schema"], request["value"])}
        values = {name: Undefined(name=name) for name in request["optional"]} | request["values"]
        if request["subject"] == "expression":
            return {"value": fill(request["value"], values, size=size, truth=request["truth"])}
        return {"value": render(request["template"], values, size=size)}
    except MemoryError:
        return {"error": f"it needs more than the limit of {MEMORY_BYTES // MIB} MiB of memory."}
    except Exception as error:
        return {"error": f"{str(error)[:MESSAGE_CHARS].rstrip('.')}."}


def limit_memory() -> None:
    if sys.platform != "win32":
        with suppress(ValueError, OSError):  # macOS refuses some limits.
            resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_BYTES, MEMORY_BYTES))


def set_alarm(seconds: int) -> None:
    """Ends this process after `seconds`. Zero cancels the alarm."""
    if sys.platform != "win32":
        signal.alarm(seconds)


def main() -> None:
    limits = json.loads(sys.argv[1])
    limit_memory()
    print("{}", flush=True)  # This tells the server that the child is ready.
    for line in sys.stdin.buffer:
        # The server kills a child that hangs. The alarm ends one whose server has died.
        set_alarm(limits["seconds"] + 1)
        reply = answer(json.loads(line), size=limits["size"])
        set_alarm(0)
        print(json.dumps(reply), flush=True)


if __name__ == "__main__":
    main()
