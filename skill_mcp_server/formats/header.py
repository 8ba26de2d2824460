"""The fields that every kind of skill shares, whether they come from frontmatter, YAML or meta.json."""

import re
from typing import Any

from skill_mcp_server.core.skill import Json, Kind, Metadata, Problem
from skill_mcp_server.core.text import encodable, quote, shorten
from skill_mcp_server.formats.yaml_values import Fields, as_switch, as_text

_SPELLINGS = {"user-invokable": "user-invocable"}
_KEYWORD_KEYS = ("intent-keywords", "keywords", "tags", "triggers", "trigger-keywords")
# Where other hosts keep a skill's requirements, under `metadata`.
_HOST_SECTIONS = ("openclaw", "clawdbot", "clawdis", "moltbot")
_NOT_PROSE = ("#", "---", "===", "```", "<", "|", "![", "[![")
# A comma parts two requirements, unless it is inside [extras] or before another version bound.
_LIST_SEPARATOR = re.compile(r"[\n，、]|,(?![^\[\]]{0,100}\])(?!\s{0,9}[<>=!~])")
_DERIVED_DESCRIPTION_CHARS = 1024


def normalize(fields: dict[str, Any]) -> Fields:
    """`fields` under the usual spelling of each key: `Name` is `name`, `user_invocable` is `user-invocable`."""
    lines = fields.lines if isinstance(fields, Fields) else {}
    result = Fields()
    for key, value in fields.items():
        usual = key.strip().lower().replace("_", "-")
        result.put(_SPELLINGS.get(usual, usual), value, lines.get(key, 1))
    return result


def as_list(value: Any) -> list[str]:
    """A list, also when it was written as comma-separated text."""
    if not value:
        return []
    items = value if isinstance(value, list) else _LIST_SEPARATOR.split(as_text(value))
    return [encodable(text) for item in items if (text := as_text(item))]


class Header:
    """Reads one skill's fields and collects the warnings."""

    def __init__(self, path: str, fields: Fields) -> None:
        self.path = path
        self.fields = normalize(fields)
        self.warnings: list[Problem] = []
        self._metadata = _section(self.fields, "metadata")
        for key in fields.repeated:
            message = f"The key {quote(key)} appears twice; the last one counts."
            self.warn(message, "Remove the other.", line=fields.line_of(key))

    def warn(self, message: str, fix: str, *, line: int = 1) -> None:
        self.warnings.append(Problem(self.path, line, "warning", message, fix))

    def metadata(self, kind: Kind, *, default_name: str, body: str, parameters: Json | None) -> Metadata:
        name = encodable(" ".join(as_text(self.fields.get("name")).split()))
        description = encodable(as_text(self.fields.get("description")))
        self._warn_of_missing(name, description)
        name = name or encodable(default_name)
        requires = [self.fields, self._metadata, *(_section(self._metadata, host) for host in _HOST_SECTIONS)]
        requires = [_section(section, "requires") for section in requires]
        hint = self._get("argument-hint")
        return Metadata(
            kind=kind,
            name=name,
            description=self._with_when_to_use(description or _first_paragraph(body) or name),
            version=encodable(as_text(self._get("version"))) or None,
            parameters=parameters,
            updated=as_text(self._get("updated") or self._get("last-updated"))[:10],
            argument_hint=shorten(" ".join(as_list(hint)) if isinstance(hint, list) else as_text(hint), 200),
            keywords=", ".join(word for key in _KEYWORD_KEYS for word in as_list(self._get(key))),
            draft=self._switch("draft", default=False),
            model_invocable=not self._switch("disable-model-invocation", default=False),
            user_invocable=self._switch("user-invocable", default=True),
            fork=as_text(self._get("context")).lower() == "fork",
            packages=tuple(self._packages()),
            programs=tuple(name for section in requires for name in as_list(section.get("bins"))),
            variables=tuple(name for section in requires for name in as_list(section.get("env"))),
        )

    def _with_when_to_use(self, description: str) -> str:
        """Claude Code shows `when_to_use` after the description, so authors often say only there when a skill fits."""
        when = self._get("when-to-use")
        when_to_use = "; ".join(as_list(when)) if isinstance(when, list) else as_text(when)
        if when_to_use in description:
            return description
        return f"{description} {encodable(when_to_use)}"

    def _warn_of_missing(self, name: str, description: str) -> None:
        stand_ins = {"name": "its file or folder names it", "description": "its first paragraph describes it"}
        if missing := [key for key, value in (("name", name), ("description", description)) if not value]:
            self.warn(
                f"The skill has no {' or '.join(missing)}, so {' and '.join(stand_ins[key] for key in missing)}.",
                f"Add {' and '.join(f'`{key}`' for key in missing)} at the top.",
                line=self.fields.line_of(missing[0]),
            )

    def _get(self, key: str) -> Any:
        return self.fields.get(key, self._metadata.get(key))

    def _switch(self, key: str, *, default: bool) -> bool:
        value = as_switch(self._get(key))
        if value is None and as_text(self.fields.get(key)):
            self.warn(f"`{key}` is neither true nor false.", "Write one of the two.", line=self.fields.line_of(key))
        return default if value is None else value

    def _packages(self) -> list[str]:
        declared = self._get("dependencies")
        if not isinstance(declared, dict):
            return as_list(declared)
        if ecosystems := declared.keys() & {"python", "pip", "npm", "node"}:
            return [item for key in sorted(ecosystems & {"python", "pip"}) for item in as_list(declared[key])]
        return [encodable(name) + _constraint(as_text(version)) for name, version in declared.items()]


def _constraint(version: str) -> str:
    if version[:1].isdigit():
        return f"=={version}"
    return version if version.startswith(("<", ">", "=", "!", "~=")) else version.replace("^", ">=").strip("*")


def _section(fields: Fields, key: str) -> Fields:
    value = fields.get(key)
    return normalize(value) if isinstance(value, dict) else _EMPTY


_EMPTY = Fields()


def _first_paragraph(body: str) -> str:
    for block in re.split(r"\n\s*\n", body[:20_000]):
        if lines := [line for line in block.split("\n") if line.strip() and not line.lstrip().startswith(_NOT_PROSE)]:
            return shorten(" ".join(lines), _DERIVED_DESCRIPTION_CHARS)
    return shorten(body[:200].strip("# \n").partition("\n")[0], 200)
