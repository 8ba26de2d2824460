"""Finds the packages that a skill's instructions say to install."""

import re
from collections.abc import Iterator
from functools import lru_cache

from skill_mcp_server.core.skill import NODE_PREFIX

_LINE = re.compile(
    r"\b(?:(?P<python>pip[3x]? install|uv add|uv tool install)|(?:npm|pnpm|bun|yarn(?: global)?) (?:install|i|add))"
    r"[ \t]+(?P<rest>(?:\\\n|[^\n`#|&;)]){1,1000})"
)
_WORD = re.compile(r""""([^"]*)"|'([^']*)'|([^\s\\]+)""")
# With these a name is not that of a package in the usual index.
_FROM_ELSEWHERE = re.compile(r"(?:^|\s)(?:-i|-f|--(?:extra-)?index(?:-url)?|--find-links|--registry)\b")
_WITH_A_VALUE = ("-r", "-e", "-c", "-t", "-p", "--requirement", "--python", "--target", "--prefix", "--group", "--with")
_PYTHON_PACKAGE = re.compile(r"[A-Za-z][\w.-]*(\[[\w, -]+\])?([<>=!~]=?[\w.*]+,?)*")
_NODE_PACKAGE = re.compile(r"(@[a-z0-9][\w.-]*/)?[a-z0-9][\w.-]*(@[\w.^~-]+)?")
_PLACEHOLDER = re.compile(r"(your|my|some)[-_]|(packages?|pkg|module|library)([-_]?name)?\d*$", re.IGNORECASE)
_PROSE = frozenset("and or to for if in the then from with first when is it that this as on".split())
_MOST_PACKAGES = 60


@lru_cache(maxsize=64)
def packages_to_install(body: str) -> tuple[str, ...]:
    """Returns those of every `pip install`, `npm install` and the like. Node's have their prefix."""
    packages = []
    for line in _LINE.finditer(body):
        if not _FROM_ELSEWHERE.search(line["rest"]):
            prefix, pattern = ("", _PYTHON_PACKAGE) if line["python"] else (NODE_PREFIX, _NODE_PACKAGE)
            packages += [prefix + word for word in _names(line["rest"]) if pattern.fullmatch(word)]
    return tuple(dict.fromkeys(packages))[:_MOST_PACKAGES]


def _names(text: str) -> Iterator[str]:
    """Yields the arguments that are no options, up to where a sentence goes on."""
    before = ""
    for word in map("".join, _WORD.findall(text)):
        if word.lower() in _PROSE or word.startswith(("(", ">", "2>", "—", "–")) or word == "-":
            return
        name = word.rstrip(".,:")
        if not word.startswith("-") and before not in _WITH_A_VALUE and not _PLACEHOLDER.match(name):
            yield name
        if name != word:
            return
        before = word
