"""Checks stored JSON against the dataclass that it was written from."""

from functools import cache
from typing import Any, TypeVar, cast

from skill_mcp_server.core.errors import Error

Value = TypeVar("Value")


def from_json(kind: type[Value], data: object) -> Value:
    """Returns `data` as a `kind`, or raises an error that names the first field that does not fit."""
    # Importing pydantic takes 60 ms, which a command that reads no record is spared.
    from pydantic import ValidationError  # noqa: PLC0415

    try:
        return cast(Value, _adapter(cast(Any, kind)).validate_python(data))
    except ValidationError as error:
        first = error.errors()[0]
        raise Error(f"At {'.'.join(map(str, first['loc'])) or 'the top'}: {first['msg']}.") from None


@cache
def _adapter(kind: Any) -> Any:
    from pydantic import TypeAdapter  # noqa: PLC0415

    return TypeAdapter(kind)
