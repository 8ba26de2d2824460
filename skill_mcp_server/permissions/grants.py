"""What the operator lets each skill do, from flags and from the config file as it is now."""

import base64
import logging
import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from functools import reduce
from pathlib import Path
from urllib.parse import quote as url_quote

from skill_mcp_server.config import config_file
from skill_mcp_server.config.settings import Settings
from skill_mcp_server.core.errors import SettingsError
from skill_mcp_server.core.files import Stamp, stamp
from skill_mcp_server.core.names import loosely
from skill_mcp_server.core.paths import inside
from skill_mcp_server.core.skill import Skill

logger = logging.getLogger(__name__)

# Masking a value such as "1" or "true" would wreck every result and protect nothing.
_SHORTEST_SECRET = 6
MODEL_VARIABLES = ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN")


@dataclass(frozen=True)
class Grant:
    net: bool = False
    env: tuple[tuple[str, str], ...] = ()
    read: tuple[Path, ...] = ()
    write: tuple[Path, ...] = ()
    code: bool = False
    writable: bool = False
    packages: tuple[str, ...] = ()
    tools: tuple[str, ...] = ()

    def within(self, outer: "Grant") -> "Grant":
        """What is left of this grant in a call that a skill with the grant `outer` makes."""
        return replace(
            self,
            net=self.net and outer.net,
            env=tuple(item for item in self.env if item[0] in dict(outer.env)),
            read=_overlap(self.read + self.write, outer.read + outer.write),
            write=_overlap(self.write, outer.write),
            code=self.code and outer.code,
            writable=self.writable and outer.writable,
        )

    def for_model_code(self) -> "Grant":
        """Code that a model wrote gets the skill's network and variables only with `code`."""
        return self if self.code else replace(self, net=False, env=())


def _overlap(first: tuple[Path, ...], second: tuple[Path, ...]) -> tuple[Path, ...]:
    pairs = [(one, other) for one in first for other in second]
    return tuple(dict.fromkeys(inner for pair in pairs for inner, outer in (pair, pair[::-1]) if inside(inner, outer)))


def matches(skill_id: str, glob: str) -> bool:
    return fnmatchcase(loosely(skill_id), loosely(glob))


def grants_by_name(settings: Settings) -> bool:
    """Whether a skill could get a right just for its name."""
    flagged = settings.allow_net or any(":" in entry for entry in settings.allow_env + settings.allow_tool)
    return bool(flagged) or any(table.path is None for table in config_file.read(settings.config).skills.values())


class Grants:
    def __init__(self, settings: Settings, environ: Mapping[str, str]) -> None:
        self._settings = settings
        # The model's key is the server's own, and no flag passes it on.
        own = MODEL_VARIABLES if settings.model else ()
        self._environ = {name: value for name, value in environ.items() if name not in own}
        self._files = settings.config, config_file.secrets_path(settings.config)
        self._stamps: list[Stamp | None] | None = None
        self.fault: str | None = None
        """What is wrong with the config file now."""
        self._tables: dict[str, config_file.SkillTable] = {}
        self._secrets: config_file.Secrets = {}
        # Kept after a revocation, because files and running jobs may still hold the value.
        self._masks: set[str] = set()
        self._mask_pattern: re.Pattern[str] | None = None
        self._learn([environ.get(name, "") for name in own])

    def of(self, skill: Skill, callers: Iterable[Skill] = ()) -> Grant:
        """A nested call gets only what the skills that led to it hold too."""
        self.refresh()
        return reduce(Grant.within, map(self._own, callers), self._own(skill))

    def _own(self, skill: Skill) -> Grant:
        settings = self._settings
        # Anyone can put a skill of a trusted name into a project, so a name alone proves nothing there.
        by_name = not skill.source.from_working_directory
        table = self._tables.get(loosely(skill.id))
        if table is None or not (table.path in (skill.origin, skill.path) if table.path else by_name):
            table = config_file.SkillTable()

        def flagged(entries: tuple[str, ...]) -> tuple[str, ...]:
            """Of entries of the form `[SKILL:]VALUE`, the values that are for this skill."""
            parts = (entry.rpartition(":") for entry in entries)
            return tuple(value for glob, _, value in parts if not glob or (by_name and matches(skill.id, glob)))

        stored = self._secrets.get(skill.id, {})
        env = {name: stored.get(name) or self._environ.get(name) for name in table.env}
        env |= {name: self._environ[name] for name in flagged(settings.allow_env) if name in self._environ}
        return Grant(
            net=table.net or (by_name and any(matches(skill.id, glob) for glob in settings.allow_net)),
            env=tuple(sorted((name, value) for name, value in env.items() if value is not None)),
            read=settings.allow_read + table.read,
            write=settings.allow_write + table.write,
            code=table.code,
            writable=table.writable,
            packages=table.packages,
            tools=table.tools + flagged(settings.allow_tool),
        )

    def readable_folders(self) -> tuple[Path, ...]:
        """Every folder that some skill's code may read."""
        self.refresh()
        granted = (folder for table in self._tables.values() for folder in table.read + table.write)
        return tuple(dict.fromkeys((*self._settings.allow_read, *self._settings.allow_write, *granted)))

    def any_reaches_out(self) -> bool:
        """Says whether some skill may use the network or an upstream's tools."""
        self.refresh()
        if self._settings.allow_net or self._settings.allow_tool:
            return True
        return any(table.net or table.tools for table in self._tables.values())

    def mask(self, text: str) -> str:
        """`text` with stars for each granted value. Its length is kept, so that offsets into it still hold."""
        if self._mask_pattern is None:
            return text
        return self._mask_pattern.sub(lambda match: "*" * len(match[0]), text)

    def refresh(self) -> None:
        stamps = [stamp(path) for path in self._files]
        if stamps == self._stamps:
            return
        self.fault = None
        try:
            tables, secrets = (
                config_file.read(self._settings.config).skills,
                config_file.read_secrets(self._settings.config),
            )
        except SettingsError as error:
            self.fault = f"No saved grant holds until this is mended: {error}"
            logger.error("%s", self.fault)
            tables, secrets = {}, {}
        names = [entry.rpartition(":")[2] for entry in self._settings.allow_env]
        names += [name for table in tables.values() for name in table.env]
        values = [self._environ.get(name, "") for name in names]
        self._learn(values + [value for stored in secrets.values() for value in stored.values()])
        self._tables = {loosely(name): table for name, table in tables.items()}
        self._secrets, self._stamps = secrets, stamps

    def _learn(self, values: list[str]) -> None:
        for value in values:
            if len(value) >= _SHORTEST_SECRET:
                data = os.fsencode(value)
                self._masks |= {value, url_quote(data, safe=""), base64.b64encode(data).decode().rstrip("=")}
        if self._masks:
            self._mask_pattern = re.compile("|".join(map(re.escape, sorted(self._masks, key=len, reverse=True))))
