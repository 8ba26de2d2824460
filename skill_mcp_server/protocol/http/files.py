"""Serves `GET` and `PUT /files/<path>`, which move whole files out of and into the caller's workspace."""

import os
from contextlib import ExitStack
from urllib.parse import quote

from anyio.to_thread import run_sync
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response, StreamingResponse

from skill_mcp_server.config.settings import Settings
from skill_mcp_server.core import limits
from skill_mcp_server.core.errors import Error, LimitError, reason
from skill_mcp_server.core.files import chunks_of, refuse_if_read_only
from skill_mcp_server.core.guard import Confined, confine
from skill_mcp_server.protocol.http.gate import caller_in, refusal
from skill_mcp_server.state.workspaces import Workspace

# A skill can make any file, so none may ever be shown as a page of this origin.
_AS_ATTACHMENT = {
    "x-content-type-options": "nosniff",
    "content-security-policy": "sandbox",
    "cache-control": "private, no-store",
}


async def transfer(settings: Settings, request: Request) -> Response:
    workspace = Workspace.of(caller_in(request.scope), settings)
    try:
        target = await run_sync(lambda: confine(workspace.ensure() / request.path_params["path"], [workspace.root]))
        if target is None:
            return refusal(403, "That path leaves the workspace.")
        if os.path.isdir(target.path):
            return refusal(400, "That is a folder. Add the name of a file.")
        if request.method == "PUT":
            return await _receive(request, workspace, target)
        return await _send(target)
    except (FileNotFoundError, NotADirectoryError):
        if request.method == "PUT":
            return refusal(409, "A part of that path is a file, not a folder.")
        return refusal(404, "There is no such file in the workspace.")
    except ClientDisconnect:
        return refusal(400, "The upload broke off, and nothing was changed.")
    except LimitError as error:
        return refusal(413, str(error))
    except Error as error:
        return refusal(400, str(error))
    except OSError as error:
        return refusal(400, f"The system refused: {reason(error)}.")


async def _send(target: Confined) -> Response:
    file = await run_sync(target.open)
    size = os.fstat(file.fileno()).st_size
    named = f"attachment; filename*=UTF-8''{quote(os.fsencode(target.path.name))}"
    headers = {**_AS_ATTACHMENT, "content-disposition": named, "content-length": str(size)}
    return StreamingResponse(chunks_of(file, size), headers=headers, media_type="application/octet-stream")


async def _receive(request: Request, workspace: Workspace, target: Confined) -> Response:
    refuse_if_read_only(target.path)
    used_before = await run_sync(workspace.used)

    def check(size: int) -> None:
        if size > limits.UPLOAD_BYTES:
            raise LimitError(f"The file is over the limit of {limits.size(limits.UPLOAD_BYTES)} for an upload.")
        if size:  # Emptying a file is how room is made.
            workspace.check_room(used_before + size)

    check(int(request.headers.get("content-length", 0)))
    size = 0
    with ExitStack() as stack:
        file = await run_sync(stack.enter_context, target.writing())
        async for chunk in request.stream():
            size += len(chunk)
            check(size)
            await run_sync(file.write, chunk)
        await run_sync(file.flush)
        workspace.note_growth(size)
        if size:  # Other uploads may have arrived meanwhile.
            workspace.check_room(await run_sync(workspace.used))
        await run_sync(stack.close)
    return JSONResponse({"path": target.path.relative_to(workspace.root).as_posix(), "size": size}, 201)
