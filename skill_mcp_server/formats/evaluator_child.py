"""The evaluator's child process: one JSON request a line in, one reply a line out."""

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

MEMORY_BYTES = 256 * 1024 * 1024


class Undeclared(ChainableUndefined):
    """May be tested and given a default, but printing it is a mistake that must not pass in silence."""

    __slots__ = ()
    __str__ = Undefined._fail_with_undefined_error


class Sandbox(ImmutableSandboxedEnvironment):
    def getattr(self, obj: Any, attribute: str) -> Any:
        """`order.items` means the order's items, not the method."""
        return obj[attribute] if isinstance(obj, dict) and attribute in obj else super().getattr(obj, attribute)

    def unsafe_undefined(self, obj: Any, attribute: str) -> Undefined:
        raise SecurityError(f"a template may not use the attribute {attribute!r}")


ENVIRONMENT = Sandbox(undefined=Undeclared, extensions=["jinja2.ext.loopcontrols"], keep_trailing_newline=True)
LONE_EXPRESSION = re.compile(r"\s*\{\{-?((?:(?!\{\{|\}\}).)*?)-?\}\}\s*", re.DOTALL)


@lru_cache(maxsize=64)
def compiled(template: str) -> Template:
    return ENVIRONMENT.from_string(template)


@lru_cache(maxsize=256)
def expression(source: str) -> Any:
    return ENVIRONMENT.compile_expression(source, undefined_to_none=False)


def render(template: str, values: dict[str, Any], *, size: int) -> str:
    parts, total = [], 0
    for part in compiled(template).generate(values):
        total += len(part) if len(part) > size else len(part.encode(errors="replace"))
        if total > size:
            raise OverflowError(f"its text is over the limit of {size // 2**20} MiB")
        parts.append(part)
    return "".join(parts)


def fill(value: Any, values: dict[str, Any], *, size: int, truth: bool) -> Any:
    if isinstance(value, dict):
        return {key: fill(item, values, size=size, truth=truth) for key, item in value.items()}
    if isinstance(value, list):
        return [fill(item, values, size=size, truth=truth) for item in value]
    if not isinstance(value, str) or ("{{" not in value and "{%" not in value):
        return value
    if not (lone := LONE_EXPRESSION.fullmatch(value)):
        return render(value, values, size=size)
    result = expression(lone[1])(values)
    return bool(result) if truth else json.loads(json.dumps(result, default=as_data))


def as_data(value: Any) -> Any:
    if isinstance(value, Undefined):
        return str(value) or None  # Raises for an undeclared name.
    return list(value)


def violation(schema: dict[str, Any], value: Any) -> str | None:
    from jsonschema import Draft202012Validator, exceptions, validators
    from referencing import Registry

    # With an empty registry, a `$ref` to a URL or a file is an error instead of a download.
    validator = validators.validator_for(schema, Draft202012Validator)(schema, registry=Registry())
    error = exceptions.best_match(validator.iter_errors(value))
    if error is None:
        return None
    place = ".".join(map(str, error.absolute_path))
    return f"{place}: {error.message[:500]}" if place else str(error.message[:500])


def answer(request: dict[str, Any], size: int) -> dict[str, Any]:
    try:
        if request["subject"] == "schema":
            return {"value": violation(request["schema"], request["value"])}
        values = {name: Undefined(name=name) for name in request["optional"]} | request["values"]
        if request["subject"] == "expression":
            return {"value": fill(request["value"], values, size=size, truth=request["truth"])}
        return {"value": render(request["template"], values, size=size)}
    except MemoryError:
        return {"error": f"it needs more than the limit of {MEMORY_BYTES // 2**20} MiB of memory."}
    except Exception as error:
        return {"error": f"{str(error)[:500].rstrip('.')}."}


def main() -> None:
    limits = json.loads(sys.argv[1])
    if sys.platform != "win32":
        import resource

        with suppress(ValueError, OSError):  # macOS refuses some limits.
            resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_BYTES, MEMORY_BYTES))
    print("{}", flush=True)
    for line in sys.stdin.buffer:
        # The server kills a child that hangs. The alarm ends one whose server has died.
        if sys.platform != "win32":
            signal.alarm(limits["seconds"] + 1)
        reply = answer(json.loads(line), limits["size"])
        if sys.platform != "win32":
            signal.alarm(0)
        print(json.dumps(reply), flush=True)


if __name__ == "__main__":
    main()
