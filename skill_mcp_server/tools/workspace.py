"""Defines the tools that read and write the workspace."""

import base64
import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from anyio.to_thread import run_sync

from skill_mcp_server.core import limits
from skill_mcp_server.core.decoding import sniff
from skill_mcp_server.core.errors import Error
from skill_mcp_server.core.files import refuse_if_read_only
from skill_mcp_server.core.guard import Confined, confine
from skill_mcp_server.core.names import suggestion
from skill_mcp_server.core.paths import inside, real
from skill_mcp_server.core.text import quote
from skill_mcp_server.execution.page_viewer import PageViewer, has_pages
from skill_mcp_server.permissions.denial import Denial, DeniedError
from skill_mcp_server.permissions.grant import Grant
from skill_mcp_server.permissions.grants import Grants
from skill_mcp_server.permissions.protected_paths import ProtectedPaths
from skill_mcp_server.permissions.requests import Request, quoted
from skill_mcp_server.permissions.secret_files import is_secret_file
from skill_mcp_server.permissions.skill_tables import FILE_TOOLS
from skill_mcp_server.results.file_pages import read_path
from skill_mcp_server.results.result import Page, Result
from skill_mcp_server.router.call import Call, Effect, Tool
from skill_mcp_server.router.schemas import OFFSET, field, offset_of, takes


@dataclass(frozen=True, kw_only=True)
class WorkspaceTools:
    """Lets a model reach the files that skills' code works on. A workflow or a sub-agent gets only its own folders."""

    grants: Grants
    protected_paths: ProtectedPaths
    viewer: PageViewer

    def tools(self) -> list[Tool]:
        return [
            Tool(
                name="read_workspace_file",
                description="Read a text or image file in the workspace, where skills' code runs and the user's "
                "files go, or in a granted folder. No path gives a listing, and a link for uploading chat attachments.",
                schema=takes(
                    {},
                    path=field("string"),
                    offset=OFFSET,
                    page=field("integer", "Shows this page of a PDF or Office file. The first is 1."),
                ),
                handler=self._read_or_show,
                effect=Effect.READS,
                slow=True,
            ),
            Tool(
                name="write_workspace_file",
                description="Create or overwrite a file in the workspace, such as a script's input, "
                "or edit one with `replace`.",
                schema=takes(
                    {"path": field("string"), "content": field("string")},
                    encoding=field("string", "Of content. Default: text.", enum=["text", "base64"]),
                    replace=field("string", "Exact text, found once in the file, that content replaces."),
                ),
                handler=lambda call: run_sync(self._write, call),
                effect=Effect.CHANGES_FILES,
            ),
        ]

    async def _read_or_show(self, call: Call) -> Result:
        number = call.arguments.get("page")
        if not number:  # Some models fill in every argument, and give 0 for none.
            return await run_sync(self._read, call)
        document = await run_sync(self._existing, call)
        return await self.viewer.show(document, int(number), call.progress)

    def _existing(self, call: Call) -> Confined:
        target = self._locate(call, writing=False)
        if not target.path.exists() or call.snapshot.hides(target.path):
            raise _no_such_file(target, call)
        return target

    def _read(self, call: Call) -> Result:
        target = self._existing(call)
        page = Page("read_workspace_file", offset_of(call))
        result = read_path(
            target,
            page,
            is_listed=lambda name: not call.snapshot.hides(target.path / name),
            mask=self.grants.mask_for_files(call.caller),
            whole=call.is_workflow_step,
        )

        notes = []
        if has_pages(target.path) and target.path.is_file() and not result.images:
            notes.append("To see it, call again with page=1.")
        if target.path.is_dir():
            if link := call.workspace.link_to(target.path, upload=True):
                notes.append(
                    f"To put a file here within the hour, open this link in a browser, or run: curl -T FILE '{link}'"
                )
        elif link := call.workspace.link_to(target.path):
            notes.append(f"Download: {link}")
        if target.path == call.workspace.root:
            if granted := self._grant(call).folders:
                notes.append(f"Granted folders: {', '.join(map(str, granted))}")
            if link := call.face.console_link("files"):
                notes.append(f"The user can upload and download files, and see their skills, at {link}")
        return replace(result, notes=tuple(notes))

    def _write(self, call: Call) -> Result:
        target = self._locate(call, writing=True)
        self._check_writable(call, target)

        workspace = call.workspace
        with workspace.editing(target.path):
            data = _new_content(call, target)
            if data:  # Emptying a file is how room is made.
                workspace.check_room(workspace.used() + len(data))
            target.write(data)
            workspace.note_growth(len(data))

        text = f"Wrote {target.path} ({limits.size(len(data))})."
        if link := workspace.link_to(target.path):
            text += f" {link}"
        return Result(text)

    def _grant(self, call: Call, *, once: Sequence[Request] = ()) -> Grant:
        if call.calling_skill:
            return self.grants.of(call.calling_skill, call.chain, once=once, caller=call.caller)
        return self.grants.of_file_tools(once=once)

    def _locate(self, call: Call, *, writing: bool) -> Confined:
        """Returns the file that the `path` argument names."""
        given = call.arguments.get("path", "")
        root = call.workspace.ensure()
        wanted = root / os.path.expanduser(given)
        target = confine(wanted, [root])
        if target is None:  # Only a call that leaves the workspace uses up what was allowed once.
            once = call.take_allowed_once() if call.chain else call.allowed_once.take([FILE_TOOLS])
            grant = self._grant(call, once=once)
            target = confine(wanted, grant.write if writing else grant.folders)
        if target is None:
            evidence = f"{quote(given)} is outside the workspace, {root}. Use a path inside it."
            raise self._refusal(call, wanted, evidence=evidence, writing=writing)
        if _is_secret_of_a_skill(call, target.path) or self.protected_paths.hides(target.path, root=target.root):
            raise Error(f"{target.path} may hold secrets or the server's own settings, and is never opened.")
        return target

    def _refusal(self, call: Call, path: Path, *, evidence: str, writing: bool) -> Error:
        """Names the missing right only if it would open `path`."""
        if "\0" in str(path) or inside(os.path.normpath(path), call.workspace.root):
            return Error(evidence)  # Code may have put a link there, to have the user grant what it leads to.
        right = self.protected_paths.right_to(real(path), writing=writing, sources=call.snapshot.places)
        if right is None or call.snapshot.hides(real(path)):
            return Error(evidence if writing else evidence + _advice_on_attachments(call))
        reason = f"It tried to {'write' if writing else 'open'} {quoted(str(real(path)))}."
        denial = Denial(
            skills=call.chain, missing=(right,), evidence=evidence, reason=reason, alternative="move the file there"
        )
        return DeniedError(denial)

    def _check_writable(self, call: Call, target: Confined) -> None:
        sources = call.snapshot.places
        # A workspace may itself lie in a source, and is writable all the same.
        is_in_source = target.root != call.workspace.root and any(inside(target.path, each) for each in sources)
        if is_in_source or self.protected_paths.forbids_writing(target.path, root=target.root, sources=sources):
            raise Error(
                f"{target.path} belongs to a skill, a host's configuration or git's hooks. Ask the user to edit it."
            )
        if target.path.is_dir() or call.arguments["path"].endswith(("/", "\\")):
            raise Error(f"{target.path} is a folder. Give the path of a file.")
        refuse_if_read_only(target.path)


def _is_secret_of_a_skill(call: Call, path: Path) -> bool:
    for source in call.snapshot.trees:
        if inside(path, source) and not inside(call.workspace.root, source):
            names = path.relative_to(source).parts
            if any(is_secret_file(name) for name in names):
                return True
    return False


def _no_such_file(target: Confined, call: Call) -> Error:
    names = []
    folder = confine(target.path.parent, [target.root])
    if folder and folder.path.is_dir():
        names = [name for name, _ in folder.entries() if not call.snapshot.hides(folder.path / name)]
    hint = suggestion(target.path.name, names) or " Leave out the path to list the workspace."
    return Error(f"There is no file {target.path}.{hint}{_advice_on_attachments(call)}")


def _advice_on_attachments(call: Call) -> str:
    """A host keeps the files of a chat to itself, though its model may know them by name or by path."""
    link = None if call.chain else call.face.console_link("files")
    return f" A file that was attached to the chat is not here until the user uploads it at {link}" if link else ""


def _new_content(call: Call, target: Confined) -> bytes:
    content = call.arguments["content"]
    is_base64 = call.arguments.get("encoding") == "base64"
    data = _from_base64(content) if is_base64 else content.encode(errors="replace")

    old = call.arguments.get("replace")
    if old:
        return _edited(target, old=old, new=data.decode(errors="replace"))
    if old == "" and target.path.exists():
        raise Error("replace is empty. Give the text to replace, or leave it out to overwrite the whole file.")
    return data


def _from_base64(content: str) -> bytes:
    try:
        return base64.b64decode("".join(content.split()), validate=True)
    except ValueError as error:
        raise Error(f"content is not valid base64: {error}. For plain text, leave out encoding.") from None


def _edited(target: Confined, *, old: str, new: str) -> bytes:
    """Returns the file's content with `old` replaced. It keeps its encoding and its line ends."""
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
        found = text.count(old)
        if found != 1:
            advice = "Include more of the text around it." if found else "Read the file, and copy the text exactly."
            raise Error(f"The text to replace is found {found} times in {target.path}, not once. {advice}")
        return text.replace(old, new).encode(encoding, errors="surrogateescape")
    except UnicodeError:
        raise Error(f"{target.path} is in {encoding}, which cannot hold this edit. Edit it with a script.") from None
