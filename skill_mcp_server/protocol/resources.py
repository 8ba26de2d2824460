"""Offers skills' files as `skill://` resources, byte for byte, and through the Skills extension (SEP-2640)."""

import base64
import hashlib
import mimetypes
import os
import re
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote, unquote

import mcp_types as types
from anyio.to_thread import run_sync
from mcp.extensions.skills import types as extension
from mcp.extensions.skills.server import Skills
from mcp.shared.exceptions import MCPError

from skill_mcp_server.app import App
from skill_mcp_server.catalog.catalog import check_main_file
from skill_mcp_server.catalog.skill_files import SkillFiles
from skill_mcp_server.catalog.snapshot import Snapshot
from skill_mcp_server.core import limits
from skill_mcp_server.core.errors import Error
from skill_mcp_server.core.skill import Json, Skill
from skill_mcp_server.core.text import shorten
from skill_mcp_server.formats.reader import read_main_file
from skill_mcp_server.protocol.paging import page
from skill_mcp_server.protocol.requests import CallerOf, Context

_SCHEME = "skill://"
_DESCRIPTION_CHARS = 200
_VALID_NAME = re.compile(r"[a-z0-9-]{1,64}")
# Python's own table lacks these, or gives each system's own idea of them.
_MIME_TYPES = {".md": "text/markdown", ".yaml": "application/yaml", ".yml": "application/yaml"}


def definition(skill: Skill) -> Json:
    main_name = _main_name(skill)
    return {
        "uri": f"{_root_uri(skill)}/{quote(os.fsencode(main_name))}",
        "name": skill.id,
        "description": shorten(skill.meta.description, _DESCRIPTION_CHARS),
        "mimeType": _mime_type(main_name),
    }


class Resources:
    """Answers the requests to list and read resources, and those of the Skills extension."""

    def __init__(self, app: App, *, caller_of: CallerOf) -> None:
        self._app = app
        self._caller_of = caller_of
        self.extension = Skills(
            list_skills=self._list_skills, get_skill=self._get_skill, read_directory=self._read_directory
        )

    async def list_resources(
        self, context: Context, params: types.PaginatedRequestParams | None
    ) -> types.ListResourcesResult:
        cursor = params.cursor if params else None
        listed = await page(self._snapshot(context).skills, cursor=cursor, describe=definition, key="resources")
        return types.ListResourcesResult.model_validate(listed)

    async def list_templates(self, context: Context, params: object) -> types.ListResourceTemplatesResult:
        template = types.ResourceTemplate(
            name="skill-file", uri_template="skill://{skill}/{+path}", description="A file of a skill."
        )
        return types.ListResourceTemplatesResult(resource_templates=[template])

    async def read(self, context: Context, params: types.ReadResourceRequestParams) -> types.ReadResourceResult:
        folder, path = self._locate(context, params.uri)
        try:
            contents = await run_sync(lambda: _contents(path, folder.read(path)))
        except (OSError, Error) as error:
            raise _not_found(params.uri, str(error)) from None
        return types.ReadResourceResult.model_validate({"contents": [{"uri": params.uri, **contents}]})

    async def _list_skills(
        self, context: Context, params: extension.ListSkillsRequestParams
    ) -> extension.ListSkillsResult:
        snapshot = self._snapshot(context)

        def entry_of(skill: Skill) -> Json | None:
            return _Folder(skill, snapshot).extension_entry()

        listed = await page(snapshot.skills, cursor=params.cursor, describe=entry_of, key="skills")
        return extension.ListSkillsResult.model_validate(listed)

    async def _get_skill(self, context: Context, params: extension.GetSkillRequestParams) -> extension.GetSkillResult:
        folder, _ = self._locate(context, params.uri)
        entry = await run_sync(folder.extension_entry)
        if entry is None or entry["uri"] != params.uri:
            raise _not_found(
                params.uri, "The extension cannot carry this skill; `check --strict` says why. Use load_skill."
            )
        return extension.GetSkillResult.model_validate({"skill": entry})

    async def _read_directory(
        self, context: Context, params: extension.ReadResourceDirectoryRequestParams
    ) -> extension.ReadResourceDirectoryResult:
        folder, path = self._locate(context, params.uri)
        prefix = f"{path}/" if path else ""
        children = {}
        for file in await run_sync(folder.names):
            if not file.startswith(prefix):
                continue
            name, _, deeper = file.removeprefix(prefix).partition("/")
            children[name] = {
                "uri": f"{params.uri}/{quote(os.fsencode(name))}",
                "name": name,
                "mimeType": "inode/directory" if deeper else _mime_type(name),
            }
        if not children:
            raise _not_found(params.uri, "It is no folder.")
        return extension.ReadResourceDirectoryResult.model_validate({"resources": list(children.values())})

    def _snapshot(self, context: Context) -> Snapshot:
        return self._app.skills_for(self._caller_of(context))

    def _locate(self, context: Context, uri: str) -> "tuple[_Folder, str]":
        """Returns the skill that `uri` is in, and the path within it."""
        snapshot = self._snapshot(context)
        skill_id, _, _ = uri.removeprefix(_SCHEME).partition("/")
        skill = snapshot.skills.get(skill_id)
        if skill is None and snapshot.whole and skill_id in snapshot.whole.skills:
            caller = self._caller_of(context)
            self._app.records.audit.record(caller, "refusal", skill=skill_id, outcome="refused", detail="A resource.")
        if skill is None or not uri.startswith(_SCHEME):
            raise _not_found(uri, "No skill has that id.")
        root = _root_uri(skill)
        if not f"{uri}/".startswith(f"{root}/"):
            root = _SCHEME + skill.id  # The template gives this shorter form.
        path = uri.removeprefix(root).removeprefix("/")
        return _Folder(skill, snapshot), unquote(path, errors="surrogateescape")


class _Folder:
    def __init__(self, skill: Skill, snapshot: Snapshot) -> None:
        self._skill = skill
        self._main_name = _main_name(skill)
        self._files = SkillFiles(skill, "", snapshot) if skill.folder else None

    def names(self) -> list[str]:
        if self._files is None:
            return [self._main_name]
        return [self._main_name, *self._files.names]

    def read(self, path: str) -> bytes:
        if path == self._main_name:
            check_main_file(self._skill)
            return read_main_file(self._skill.path)
        if self._files is None:
            raise Error("This skill is a single file.")
        with self._files.locate(path).open() as file:
            if os.fstat(file.fileno()).st_size > extension.MAX_TOTAL_SIZE:
                raise Error(f"It is over the limit of {limits.size(extension.MAX_TOTAL_SIZE)} for a resource.")
            return file.read(extension.MAX_TOTAL_SIZE)

    def extension_entry(self) -> Json | None:
        """Returns the skill as the extension lists it, or None if the extension's rules shut it out."""
        # PyYAML takes 10 ms to import, and a start from the cache reads no YAML.
        from skill_mcp_server.formats.strict_frontmatter import read_strict_frontmatter  # noqa: PLC0415

        if self._skill.meta.kind != "instructions":
            return None
        root = _root_uri(self._skill)
        try:
            entry = {
                "uri": f"{root}/SKILL.md",
                "frontmatter": read_strict_frontmatter(self.read(self._main_name)),
                "resources": self._manifest(root),
            }
            extension.Skill.model_validate(entry)
        except (OSError, Error, ValueError):
            return None
        return entry

    def _manifest(self, root: str) -> list[Json]:
        names = self.names()
        if len(names) > extension.MAX_RESOURCES_PER_SKILL:
            raise Error("The skill has too many files.")
        manifest = []
        total_size = 0
        for name in names:
            data = self.read(name)
            total_size += len(data)
            if total_size > extension.MAX_TOTAL_SIZE:
                raise Error("The skill is too large.")
            digest = hashlib.sha256(data).hexdigest()
            manifest.append({"uri": f"{root}/{quote(name)}", "digest": f"sha256:{digest}", "size": len(data)})
        return manifest


def _root_uri(skill: Skill) -> str:
    """The extension wants the last part to be the skill's own name, which need not be its id."""
    name = skill.meta.name
    if name != skill.id and _VALID_NAME.fullmatch(name):
        return f"{_SCHEME}{skill.id}/{name}"
    return f"{_SCHEME}{skill.id}"


def _main_name(skill: Skill) -> str:
    return "SKILL.md" if skill.meta.kind == "instructions" else os.path.basename(skill.path)


def _contents(path: str, data: bytes) -> Json:
    """Only UTF-8 goes as text, so that a host which encodes it again gets the very same bytes."""
    if b"\0" not in data:
        with suppress(UnicodeDecodeError):
            return {"text": data.decode(), "mimeType": _mime_type(path, default="text/plain")}
    return {"blob": base64.b64encode(data).decode(), "mimeType": _mime_type(path)}


def _mime_type(name: str, *, default: str = "application/octet-stream") -> str:
    guessed, _encoding = mimetypes.guess_type(name)
    return _MIME_TYPES.get(Path(name).suffix.lower()) or guessed or default


def _not_found(uri: str, cause: str) -> MCPError:
    return MCPError(types.INVALID_PARAMS, f"Resource not found: {uri[:300]}. {cause}", {"uri": uri})
