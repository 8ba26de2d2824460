"""Skills' files as `skill://` resources, byte for byte, and through the Skills extension (SEP-2640)."""

import base64
import hashlib
import mimetypes
import os
import re
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote

import mcp_types as types
from anyio.to_thread import run_sync
from mcp.extensions.skills import types as extension
from mcp.extensions.skills.server import Skills
from mcp.server.context import ServerRequestContext
from mcp.shared.exceptions import MCPError

from skill_mcp_server.catalog.catalog import Catalog
from skill_mcp_server.catalog.skill_files import SkillFiles
from skill_mcp_server.catalog.snapshot import Snapshot
from skill_mcp_server.core import limits
from skill_mcp_server.core.errors import Error
from skill_mcp_server.core.files import read_limited
from skill_mcp_server.core.skill import Json, Skill
from skill_mcp_server.core.text import shorten
from skill_mcp_server.protocol.paging import page

Context = ServerRequestContext[Any]


def root_of(skill: Skill) -> str:
    """The extension wants the last part to be the skill's own name, which need not be its id."""
    name = skill.meta.name
    return f"skill://{skill.id}" + (f"/{name}" if name != skill.id and re.fullmatch(r"[a-z0-9-]{1,64}", name) else "")


def definition(skill: Skill) -> Json:
    main = _main_name(skill)
    described = {"name": skill.id, "description": shorten(skill.meta.description, 200)}
    return {"uri": f"{root_of(skill)}/{quote(os.fsencode(main))}", **described, "mimeType": _mime_type(main)}


class Resources:
    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self.extension = Skills(
            list_skills=self._list_skills, get_skill=self._get_skill, read_directory=self._read_directory
        )

    async def list_resources(
        self, context: Context, params: types.PaginatedRequestParams | None
    ) -> types.ListResourcesResult:
        listed = await run_sync(
            page, self._catalog.snapshot.skills, params.cursor if params else None, definition, "resources"
        )
        return types.ListResourcesResult.model_validate(listed)

    async def list_templates(self, context: Context, params: object) -> types.ListResourceTemplatesResult:
        template = types.ResourceTemplate(
            name="skill-file", uri_template="skill://{skill}/{+path}", description="A file of a skill."
        )
        return types.ListResourceTemplatesResult(resource_templates=[template])

    async def read(self, context: Context, params: types.ReadResourceRequestParams) -> types.ReadResourceResult:
        def contents() -> Json:
            folder, path = self._locate(params.uri)
            try:
                data = folder.read(path)
            except (OSError, Error) as error:
                raise _unknown(params.uri, str(error)) from None
            with suppress(UnicodeDecodeError):
                if b"\0" not in data:
                    return {"text": data.decode(), "mimeType": _mime_type(path, "text/plain")}
            return {"blob": base64.b64encode(data).decode(), "mimeType": _mime_type(path)}

        return types.ReadResourceResult.model_validate({"contents": [{"uri": params.uri, **await run_sync(contents)}]})

    async def _list_skills(
        self, context: Context, params: extension.ListSkillsRequestParams
    ) -> extension.ListSkillsResult:
        snapshot = self._catalog.snapshot
        listed = await run_sync(
            page, snapshot.skills, params.cursor, lambda skill: _Folder(skill, snapshot).entry(), "skills"
        )
        return extension.ListSkillsResult.model_validate(listed)

    async def _get_skill(self, context: Context, params: extension.GetSkillRequestParams) -> extension.GetSkillResult:
        entry = await run_sync(self._locate(params.uri)[0].entry)
        if entry is None or entry["uri"] != params.uri:
            raise _unknown(
                params.uri, "The extension cannot carry this skill; `check --strict` says why. Use load_skill."
            )
        return extension.GetSkillResult.model_validate({"skill": entry})

    async def _read_directory(
        self, context: Context, params: extension.ReadResourceDirectoryRequestParams
    ) -> extension.ReadResourceDirectoryResult:
        folder, path = self._locate(params.uri)
        start = f"{path}/" if path else ""
        children = {}
        for name, below, _ in (
            each[len(start) :].partition("/") for each in await run_sync(folder.names) if each.startswith(start)
        ):
            uri = f"{params.uri}/{quote(os.fsencode(name))}"
            children[name] = {"uri": uri, "name": name, "mimeType": "inode/directory" if below else _mime_type(name)}
        if not children:
            raise _unknown(params.uri, "It is no folder.")
        return extension.ReadResourceDirectoryResult.model_validate({"resources": list(children.values())})

    def _locate(self, uri: str) -> "tuple[_Folder, str]":
        snapshot = self._catalog.snapshot
        skill = snapshot.skills.get(uri.removeprefix("skill://").partition("/")[0])
        if skill is None or not uri.startswith("skill://"):
            raise _unknown(uri, "No skill has that id.")
        root = root_of(skill) if f"{uri}/".startswith(f"{root_of(skill)}/") else f"skill://{skill.id}"
        return _Folder(skill, snapshot), unquote(uri[len(root) + 1 :], errors="surrogateescape")


class _Folder:
    def __init__(self, skill: Skill, snapshot: Snapshot) -> None:
        self._skill = skill
        self._main = _main_name(skill)
        self._files = SkillFiles(skill, "", snapshot) if skill.folder else None

    def names(self) -> list[str]:
        return [self._main, *(self._files.names if self._files else ())]

    def read(self, path: str) -> bytes:
        if path == self._main:
            return read_limited(self._skill.path)
        if self._files is None:
            raise Error("This skill is a single file.")
        with self._files.locate(path).open() as file:
            if os.fstat(file.fileno()).st_size > extension.MAX_TOTAL_SIZE:
                raise Error(f"It is over the limit of {limits.size(extension.MAX_TOTAL_SIZE)} for a resource.")
            return file.read(extension.MAX_TOTAL_SIZE)

    def entry(self) -> Json | None:
        """None for a skill that the extension's rules shut out."""
        # A host checks the entry with this very parser, so no other will do.
        from mcp.extensions.skills._frontmatter import parse_frontmatter

        if self._skill.meta.kind != "instructions" or len(names := self.names()) > extension.MAX_RESOURCES_PER_SKILL:
            return None
        root, resources, room = root_of(self._skill), [], extension.MAX_TOTAL_SIZE
        try:
            frontmatter = parse_frontmatter(self.read(self._main))
            for name in names:
                data = self.read(name)
                if (room := room - len(data)) < 0:
                    return None
                resources.append(
                    {
                        "uri": f"{root}/{quote(name)}",
                        "digest": f"sha256:{hashlib.sha256(data).hexdigest()}",
                        "size": len(data),
                    }
                )
            entry = {"uri": f"{root}/SKILL.md", "frontmatter": frontmatter, "resources": resources}
            extension.Skill.model_validate(entry)
        except (OSError, Error, ValueError):
            return None
        return entry


def _main_name(skill: Skill) -> str:
    return "SKILL.md" if skill.meta.kind == "instructions" else os.path.basename(skill.path)


def _mime_type(name: str, otherwise: str = "application/octet-stream") -> str:
    own = {".md": "text/markdown", ".yaml": "application/yaml", ".yml": "application/yaml"}
    return own.get(Path(name).suffix.lower()) or mimetypes.guess_type(name)[0] or otherwise


def _unknown(uri: str, why: str) -> MCPError:
    return MCPError(types.INVALID_PARAMS, f"Resource not found: {uri[:300]}. {why}", {"uri": uri})
