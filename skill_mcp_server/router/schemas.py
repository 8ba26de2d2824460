"""Helps to write the fixed tools' schemas, in only those keywords that every host accepts."""

from skill_mcp_server.core.errors import Error
from skill_mcp_server.core.skill import Json
from skill_mcp_server.router.call import Call


def field(kind: str, description: str = "", **keywords: object) -> Json:
    """Returns the schema of one argument."""
    schema: Json = {"type": kind}
    if description:
        schema["description"] = description
    return schema | keywords


def takes(required: Json, **optional: Json) -> Json:
    """Returns the schema of a tool, from the schemas of its arguments by name."""
    schema: Json = {"type": "object", "properties": required | optional}
    if required:
        schema["required"] = list(required)
    return schema


SKILL = field("string", "The skill's id.")
OFFSET = field("integer", "The character to go on from, as a cut result says.")


def offset_of(call: Call) -> int:
    offset: int = call.arguments.get("offset", 0)
    if offset < 0:
        raise Error(f"offset is {offset}, but must be 0 or more.")
    return offset
