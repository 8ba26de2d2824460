"""Hands out the values of one `mcpServers` entry, in whichever way its host spells their keys."""

import re
from typing import Any

from skill_mcp_server.core.errors import Error
from skill_mcp_server.core.skill import Json
from skill_mcp_server.core.text import quote


class EntryKeys:
    """Remembers which keys were asked for, so that none is passed over in silence. A null counts as absent.

    Case, `_` and `-` make no difference: `disabledTools` also finds `disabled_tools`.
    """

    def __init__(self, written: Any) -> None:
        self._untaken: Json = {}
        if isinstance(written, dict):
            self._untaken = {key: value for key, value in written.items() if value is not None}

    def untaken(self) -> list[str]:
        """Returns the keys that say something, and that nothing has asked for."""
        return [key for key, value in self._untaken.items() if value not in ("", [], {})]

    def value(self, *spellings: str) -> Any:
        """Returns the first value that is not empty, or None."""
        for key in self._find(spellings):
            if self._untaken[key] not in ("", [], {}):
                return self._untaken.pop(key)
        return None

    def object(self, *spellings: str) -> Json:
        """Returns the objects under all these keys as one."""
        merged: Json = {}
        for key in self._find(spellings):
            value = self._untaken.pop(key) or {}
            if not isinstance(value, dict):
                raise Error(f"Its {quote(key)} must be an object.")
            merged |= value
        return merged

    def lists_of_names(self, *spellings: str) -> list[tuple[str, ...]]:
        """Returns the list under each of these keys that is there, even an empty one."""
        lists = []
        for key in self._find(spellings):
            names = self._untaken.pop(key)
            if names is False or names == "":
                continue
            if not is_list_of_names(names):
                raise Error(f'Its {quote(key)} must be a list of names, such as ["a", "b"].')
            lists.append(tuple(name.strip() for name in names))
        return lists

    def peek(self, spelling: str) -> Any:
        """Returns the value under this key, or None, and leaves it untaken."""
        for key in self._find((spelling,)):
            return self._untaken[key]
        return None

    def _find(self, spellings: tuple[str, ...]) -> list[str]:
        found = []
        for spelling in spellings:
            found += [key for key in self._untaken if plain(key) == plain(spelling)]
        return found


def is_list_of_names(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(name, str) for name in value)


def plain(word: str) -> str:
    """Returns `word` without what differs between `streamableHttp`, `streamable_http` and `streamable-http`."""
    return re.sub(r"[-_\s]", "", word).lower()
