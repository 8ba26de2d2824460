"""The tools that read and write the workspace."""

import base64
import binascii
import os
from dataclasses import replace
from pathlib import Path

from anyio.to_thread import run_sync

from skill_mcp_server.core import limits
from skill_mcp_server.core.errors import Error
from skill_mcp_server.core.guard import Confined, confine
from skill_mcp_server.core.names import suggestion
from skill_mcp_server.core.paths import inside
from skill_mcp_server.core.text import quote, sniff
from skill_mcp_server.permissions.grants import Grant
from skill_mcp_server.permissions.secret_files import is_secret_file
from skill_mcp_server.results.file_pages import read_path
from skill_mcp_server.results.result import Result
from skill_mcp_server.router.call import Call, Effect, Tool
from skill_mcp_server.router.schemas import OFFSET, field, offset_of, takes
from skill_mcp_server.tools.services import Services


class WorkspaceTools:
    def __init__(self, services: Services) -> None:
        self._services = services

    def tools(self) -> list[Tool]:
        return [
            Tool(
                "read_workspace_file",
                "Read a text or image file in the workspace, where skills' code runs and the user's files go, "
                "or in a granted folder. A folder, or no path, gives a listing.",
                takes({}, path=field("string"), offset=OFFSET),
                lambda call: run_sync(self._read, call),
                effect=Effect.READS,
            ),
            Tool(
                "write_workspace_file",
                "Create or overwrite a file in the workspace, such as a script's input, or edit one with `replace`.",
                takes(
                    {"path": field("string"), "content": field("string")},
                    encoding=field("string", "Of content. Default: text.", enum=["text", "base64"]),
                    replace=field("string", "Exact text, found once in the file, that content replaces."),
                ),
                lambda call: run_sync(self._write, call),
                effect=Effect.CHANGES_FILES,
            ),
        ]

    def _read(self, call: Call) -> Result:
        text = call.arguments.get("path", "")
        grant = self._grant(call)
        granted = grant.read + grant.write if grant else self._services.grants.readable_folders()
        target = self._locate(
            call, text, granted, remedy="grant its folder to a skill, with `skill-mcp-server grant SKILL --read DIR`"
        )
        if not target.path.exists():
            beside = confine(target.path.parent, [target.root])
            names = [name for name, _ in beside.entries()] if beside and beside.path.is_dir() else []
            hint = suggestion(target.path.name, names) or " Leave out the path to list the workspace."
            raise Error(f"There is no file {target.path}.{hint}")
        result = read_path(
            target,
            tool="read_workspace_file",
            offset=offset_of(call),
            listed=lambda _: True,
            mask=self._services.grants.mask,
        )
        workspace, is_folder = call.caller.workspace, target.path.is_dir()
        notes = (
            [f"Granted folders: {', '.join(map(str, granted))}"] if granted and target.path == workspace.root else []
        )
        if link := workspace.link_to(target.path, upload=is_folder):
            notes.append(
                f"To put a file here within the hour: curl -T FILE '{link}'" if is_folder else f"Download: {link}"
            )
        return replace(result, notes=tuple(notes))

    def _write(self, call: Call) -> Result:
        arguments = call.arguments
        grant = self._grant(call)
        granted = grant.write if grant else self._services.settings.allow_write
        target = self._locate(
            call, arguments["path"], granted, remedy="start the server with --allow-write and its folder"
        )
        sources = call.snapshot.places
        in_source = target.root != call.caller.workspace.root and any(inside(target.path, each) for each in sources)
        if in_source or self._services.protected_paths.freezes(target.path, root=target.root, sources=sources):
            raise Error(
                f"{target.path} belongs to a skill, a host's configuration or git's hooks. Ask the user to edit it."
            )
        if target.path.is_dir() or arguments["path"].endswith(("/", "\\")):
            raise Error(f"{target.path} is a folder. Give the path of a file.")
        data = (
            _decoded(arguments["content"])
            if arguments.get("encoding") == "base64"
            else arguments["content"].encode(errors="replace")
        )
        if arguments.get("replace"):
            data = _edited(target, arguments["replace"], data.decode(errors="replace"))
        elif "replace" in arguments and target.path.exists():
            raise Error("replace is empty. Give the text to replace, or leave it out to overwrite the whole file.")
        workspace = call.caller.workspace
        workspace.check_room(workspace.used() + len(data) if data else 0)
        target.write(data)
        return Result(
            f"Wrote {target.path} ({limits.size(len(data))}). {workspace.link_to(target.path) or ''}".rstrip()
        )

    def _grant(self, call: Call) -> Grant | None:
        """A workflow or a sub-agent gets its own skill's folders, not everyone's."""
        return self._services.grants.of(call.chain[-1], call.chain) if call.chain else None

    def _locate(self, call: Call, text: str, granted: tuple[Path, ...], *, remedy: str) -> Confined:
        root = call.caller.workspace.ensure()
        target = confine(root / os.path.expanduser(text), (root, *granted))
        if target is None:
            raise Error(
                f"{quote(text)} is outside the workspace, {root}. Use a path inside it, or ask the user to move the "
                f"file there or to {remedy}."
            )
        sources = (each for each in call.snapshot.trees if inside(target.path, each) and not inside(root, each))
        is_skill_secret = any(is_secret_file(part) for each in sources for part in target.path.relative_to(each).parts)
        if is_skill_secret or self._services.protected_paths.hides(target.path, root=target.root):
            raise Error(f"{target.path} may hold secrets or the server's own settings, and is never opened.")
        return target


def _decoded(content: str) -> bytes:
    try:
        return base64.b64decode("".join(content.split()), validate=True)
    except (binascii.Error, ValueError) as error:
        raise Error(f"content is not valid base64: {error}. For plain text, leave out encoding.") from None


def _edited(target: Confined, old: str, new: str) -> bytes:
    """The file keeps its encoding and its line ends."""
    if not target.path.exists():
        raise Error(f"There is no file {target.path} to edit. Leave out replace to create it.")
    with target.open() as file:
        data = file.read(limits.EDITED_FILE_BYTES + 1)
    encoding = sniff(data) if len(data) <= limits.EDITED_FILE_BYTES else None
    if encoding is None:
        raise Error(f"replace edits only text files of up to {limits.size(limits.EDITED_FILE_BYTES)}. Use a script.")
    try:
        text = data.decode(encoding, errors="surrogateescape")
        if "\r\n" in text and "\r" not in old + new:
            old, new = old.replace("\n", "\r\n"), new.replace("\n", "\r\n")
        if (found := text.count(old)) != 1:
            advice = "Include more of the text around it." if found else "Read the file, and copy the text exactly."
            raise Error(f"The text to replace is found {found} times in {target.path}, not once. {advice}")
        return text.replace(old, new).encode(encoding, errors="surrogateescape")
    except UnicodeError:
        raise Error(
            f"{target.path} is in {encoding}, which cannot hold this edit. Write the whole file instead."
        ) from None
