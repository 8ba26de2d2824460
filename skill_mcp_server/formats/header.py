"""Reads the fields that every kind of skill shares, whether they come from frontmatter, YAML or meta.json."""

import re
from contextlib import suppress
from typing import Any

from skill_mcp_server.core.destinations import HostRule
from skill_mcp_server.core.errors import FormatError
from skill_mcp_server.core.skill import NODE_PREFIX, Json, Kind, Metadata, Problem
from skill_mcp_server.core.text import encodable, quote, shorten
from skill_mcp_server.formats.fields import Fields, as_switch, as_text, key_lines
from skill_mcp_server.formats.json5_sections import HOST_SECTIONS, read_json5_object

_SPELLINGS = {"user-invokable": "user-invocable"}
_KEYWORD_KEYS = ("intent-keywords", "keywords", "tags", "triggers", "trigger-keywords")
_ECOSYSTEM_KEYS = ("python", "pip", "npm", "node")
_PREFIX_BY_KIND = {"pip": "", "pipx": "", "uv": "", "python": "", "npm": NODE_PREFIX, "node": NODE_PREFIX}
_VERSION = re.compile(r"[<>=~^]|v?\d+(\.|\+|$)")
_MARKUP_PREFIXES = ("#", "---", "===", "```", "<", "|", "![", "[![")
# A comma parts two requirements, unless it is inside [extras] or before another version bound.
_LIST_SEPARATOR = re.compile(r"[\n，、]|,(?![^\[\]]{0,100}\])(?!\s{0,9}[<>=!~])")
_PLACEHOLDER = re.compile(r"(todo|tbd|fixme|lorem ipsum|replace with|description (goes )?here)(\W|\Z)", re.IGNORECASE)
_ARGUMENT_NAME = re.compile(r"[^\W\d][\w-]{0,63}")
_NO_FIELDS = Fields()

_DATE_CHARS = len("2026-01-31")
_ARGUMENT_HINT_CHARS = 200
_MOST_ARGUMENTS = 20
_TITLE_CHARS = 200
_DERIVED_DESCRIPTION_CHARS = 1024
_SEARCHED_BODY_CHARS = 20_000


def normalize(fields: dict[str, Any]) -> Fields:
    """Returns `fields` with each key in its usual spelling: `Name` is `name`, `user_invocable` is `user-invocable`."""
    lines = key_lines(fields)
    result = Fields()
    for key, value in fields.items():
        usual = key.strip().lower().replace("_", "-")
        result.put(_SPELLINGS.get(usual, usual), value, lines.get(key, 1))
    return result


def is_placeholder(description: str) -> bool:
    """Says whether a description starts like one that its author has yet to write."""
    return _PLACEHOLDER.match(description.lstrip("[")) is not None


class Header:
    """Reads one skill's fields and collects the warnings."""

    def __init__(self, path: str, fields: Fields) -> None:
        self.path = path
        self.fields = normalize(fields)
        self.warnings: list[Problem] = []
        self._metadata = self._section(self.fields, "metadata")
        for key in fields.repeated:
            message = f"The key {quote(key)} appears twice; the last one counts."
            self.warn(message, fix="Remove the other.", line=fields.line_of(key))

    def warn(self, message: str, *, fix: str, line: int = 1) -> None:
        self.warnings.append(Problem(self.path, line, "warning", message, fix))

    def warn_of_invalid_yaml(self, error: FormatError) -> None:
        self.warn(f"{error.message} Its fields were read one by one.", fix=error.fix, line=error.line)

    def metadata(self, kind: Kind, *, default_name: str, body: str, parameters: Json | None) -> Metadata:
        name = encodable(" ".join(as_text(self.fields.get("name")).split()))
        description = encodable(as_text(self.fields.get("description")))
        self._warn_of_missing(name, description)
        name = name or encodable(default_name)
        description = description or _first_paragraph(body) or name
        updated = as_text(self._get("updated") or self._get("last-updated"))
        argument_hint = _as_one_text(self._get("argument-hint"), separator=" ")
        requirements = self._requirement_sections()
        return Metadata(
            kind=kind,
            name=name,
            description=self._with_when_to_use(description),
            version=encodable(as_text(self._get("version"))) or None,
            parameters=parameters,
            updated=updated[:_DATE_CHARS],
            argument_hint=shorten(argument_hint, _ARGUMENT_HINT_CHARS),
            keywords=self._keywords(),
            draft=self._switch("draft", default=False),
            model_invocable=not self._switch("disable-model-invocation", default=False),
            user_invocable=self._switch("user-invocable", default=True),
            fork=as_text(self._get("context")).lower() == "fork",
            packages=tuple(self._packages()),
            programs=_listed_in(requirements, "bins"),
            variables=self._variables(requirements),
            hosts=self._hosts(requirements),
            argument_names=self._argument_names(),
            installs=self._installs(requirements),
        )

    def host_sections(self) -> list[Fields]:
        """Returns the parts of `metadata` that are meant for OpenClaw, under each name that it has had."""
        return [self._section(self._metadata, host) for host in HOST_SECTIONS]

    def _get(self, key: str) -> Any:
        """Returns a field from the top level, or else from `metadata`."""
        return self.fields.get(key, self._metadata.get(key))

    def _warn_of_missing(self, name: str, description: str) -> None:
        stand_ins = {}
        if not name:
            stand_ins["name"] = "its file or folder names it"
        if not description:
            stand_ins["description"] = "its first paragraph describes it"
        if not stand_ins:
            return
        missing = list(stand_ins)
        message = f"The skill has no {' or '.join(missing)}, so {' and '.join(stand_ins.values())}."
        keys = " and ".join(f"`{key}`" for key in missing)
        self.warn(message, fix=f"Add {keys} at the top.", line=self.fields.line_of(missing[0]))

    def _with_when_to_use(self, description: str) -> str:
        # Claude Code shows `when_to_use` after the description, so authors often say only there when a skill fits.
        when_to_use = _as_one_text(self._get("when-to-use"), separator="; ")
        if when_to_use in description:
            return description
        return f"{description} {encodable(when_to_use)}"

    def _keywords(self) -> str:
        keywords = []
        for key in _KEYWORD_KEYS:
            keywords += _as_list(self._get(key))
        return ", ".join(keywords)

    def _argument_names(self) -> tuple[str, ...]:
        """Returns the names in `arguments`: a text, a list of names, or a list of mappings with a `name`."""
        declared = self._get("arguments")
        if not isinstance(declared, list):
            declared = as_text(declared).replace(",", " ").split()
        names = [as_text(item.get("name") if isinstance(item, dict) else item) for item in declared]
        if len(names) <= _MOST_ARGUMENTS and all(map(_ARGUMENT_NAME.fullmatch, names)):
            return tuple(names)
        message = f"`arguments` is not a list of up to {_MOST_ARGUMENTS} names, so it is ignored."
        self.warn(message, fix="Write it as `arguments: [issue, branch]`.", line=self.fields.line_of("arguments"))
        return ()

    def _switch(self, key: str, *, default: bool) -> bool:
        value = as_switch(self._get(key))
        if value is not None:
            return value
        if as_text(self.fields.get(key)):
            self.warn(f"`{key}` is neither true nor false.", fix="Write one of the two.", line=self.fields.line_of(key))
        return default

    def _requirement_sections(self) -> list[Fields]:
        """Returns the `requires` section from each place where a host looks for one."""
        places = [self.fields, self._metadata, *self.host_sections()]
        return [self._section(place, "requires") for place in places]

    def _variables(self, requirements: list[Fields]) -> tuple[str, ...]:
        names = list(_listed_in(requirements, "env"))
        for section in self.host_sections():
            described = section.get("envvars")
            for entry in described if isinstance(described, list) else ():
                if isinstance(entry, dict) and as_switch(entry.get("required")):
                    names += _as_list(entry.get("name"))
        return tuple(dict.fromkeys(names))

    def _hosts(self, requirements: list[Fields]) -> tuple[str, ...]:
        hosts = []
        for text in _listed_in(requirements, "hosts"):
            try:
                hosts.append(str(HostRule.parse(text)))
            except ValueError as error:
                self.warn(f"In `requires`, {error}.", fix="It is ignored.", line=self.fields.line_of("requires"))
        # Here some authors list addresses, and others say in words what the network is for.
        for text in _as_list(self._section(self.fields, "permissions").get("network")):
            with suppress(ValueError):
                if "." in text or ":" in text:
                    hosts.append(str(HostRule.parse(text)))
        return tuple(dict.fromkeys(hosts))

    def _section(self, fields: Fields, key: str) -> Fields:
        """Returns the fields under `key`. They may be JSON in a string, since the specification allows only text."""
        value = fields.get(key)
        if isinstance(value, dict):
            return normalize(value)
        if not as_text(value).startswith("{"):
            return _NO_FIELDS
        if section := read_json5_object(as_text(value)):
            return normalize(section.value)
        message = f"`{key}` is not valid JSON, or is very long, so it is ignored."
        self.warn(message, fix="Write it as YAML.", line=fields.line_of(key))
        return _NO_FIELDS

    def _installs(self, requirements: list[Fields]) -> tuple[str, ...]:
        """Returns the packages of OpenClaw's `install` steps, and those in `requires` or `dependencies` by kind."""
        by_kind: list[tuple[str, Any]] = []
        for section in (*requirements, self._get("dependencies")):
            if isinstance(section, dict):
                by_kind += section.items()
        for section in (self._metadata, *self.host_sections()):
            steps = section.get("install")
            for step in steps if isinstance(steps, list) else ():
                if isinstance(step, dict):
                    by_kind.append((as_text(step.get("kind")), step.get("package") or step.get("packages")))
        packages = []
        for kind, names in by_kind:
            if kind in _PREFIX_BY_KIND:  # `python: ">=3.10"` names a version, and no package.
                packages += [_PREFIX_BY_KIND[kind] + name for name in _as_list(names) if not _VERSION.match(name)]
        return tuple(packages)

    def _packages(self) -> list[str]:
        """Returns the `dependencies`, which are a list, lists by ecosystem, or versions by name."""
        declared = self._get("dependencies")
        if not isinstance(declared, dict):
            return _as_list(declared)
        if declared.keys() & _ECOSYSTEM_KEYS:
            return _as_list(declared.get("pip")) + _as_list(declared.get("python"))
        return [encodable(name) + _version_specifier(as_text(version)) for name, version in declared.items()]


def _as_list(value: Any) -> list[str]:
    """Returns the items of a list, also when it was written as comma-separated text."""
    if not value:
        return []
    if not isinstance(value, list):
        value = _LIST_SEPARATOR.split(as_text(value))
    items = []
    for item in value:
        if text := as_text(item):
            items.append(encodable(text))
    return items


def _as_one_text(value: Any, *, separator: str) -> str:
    if isinstance(value, list):
        return separator.join(_as_list(value))
    return as_text(value)


def _listed_in(sections: list[Fields], key: str) -> tuple[str, ...]:
    names = []
    for section in sections:
        names += _as_list(section.get(key))
    return tuple(names)


def _version_specifier(version: str) -> str:
    """Returns a version such as `1.2`, `^1.2` or `*` as pip wants it after a package's name."""
    if version[:1].isdigit():
        return f"=={version}"
    if version.startswith(("<", ">", "=", "!", "~=")):
        return version
    return version.replace("^", ">=").strip("*")


def _first_paragraph(body: str) -> str:
    """Returns the first paragraph of prose, or else the title."""
    for block in re.split(r"\n\s*\n", body[:_SEARCHED_BODY_CHARS]):
        prose = [line for line in block.split("\n") if _is_prose(line)]
        if prose:
            return shorten(" ".join(prose), _DERIVED_DESCRIPTION_CHARS)
    title = body[:_TITLE_CHARS].strip("# \n").partition("\n")[0]
    return shorten(title, _TITLE_CHARS)


def _is_prose(line: str) -> bool:
    content = line.lstrip()
    return content != "" and not content.startswith(_MARKUP_PREFIXES)
