"""The fixed tools' schemas, in only those keywords that every host accepts."""

from skill_mcp_server.core.errors import Error
from skill_mcp_server.core.skill import Json
from skill_mcp_server.router.call import Call


def field(kind: str, description: str = "", **more: object) -> Json:
    return {"type": kind, **({"description": description} if description else {}), **more}


def takes(required: Json, **optional: Json) -> Json:
    return {"type": "object", "properties": required | optional, **({"required": list(required)} if required else {})}


SKILL = field("string", "The skill's id.")
OFFSET = field("integer", "The character to go on from, as a cut result says.")


def offset_of(call: Call) -> int:
    offset: int = call.arguments.get("offset", 0)
    if offset < 0:
        raise Error(f"offset is {offset}, but must be 0 or more.")
    return offset
