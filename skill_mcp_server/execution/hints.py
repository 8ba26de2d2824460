"""Guesses from a skill's text what it needs from the machine: programs, keys and the network."""

import re
from collections.abc import Iterable
from functools import cache, lru_cache
from typing import NamedTuple

from skill_mcp_server.core.machine import search_path
from skill_mcp_server.core.programs import find_program
from skill_mcp_server.packages.skill_code import SkillCode
from skill_mcp_server.packages.well_known import well_known

_SECRET = r"[A-Z][A-Z0-9_]{0,60}(?:KEY|TOKEN|SECRET|PASSWORD)"
_READS_VARIABLE = re.compile(
    r"""(?:environ(?:\.get\(|\[)|getenv\(|process\.env(?:\.|\[))\s*+["']?([A-Z][A-Z0-9_]++)"""
    rf"|\$\{{?({_SECRET})\b"
)
_USES_NETWORK = re.compile(
    r"(?:import (?:\w++, ){0,9}|from )(?:requests|httpx|aiohttp|openai|anthropic)\b|urllib\.request|curl |fetch\(|axios"
)
_MOST_SCRIPTS = 100
# Every run has a Python, with its packages in place.
_PROVIDED = frozenset({"python", "python3", "pip", "pip3", "uv"})


class Hints(NamedTuple):
    """Holds what some code seems to use."""

    programs: frozenset[str] = frozenset()
    variables: frozenset[str] = frozenset()
    network: bool = False

    @property
    def secrets(self) -> frozenset[str]:
        return frozenset(name for name in self.variables if re.fullmatch(_SECRET, name))


def hints_in(texts: Iterable[str]) -> Hints:
    whole = "\n".join(texts)
    return Hints(
        programs=frozenset(_program_pattern().findall(whole)),
        variables=frozenset(in_code or in_shell for in_code, in_shell in _READS_VARIABLE.findall(whole)),
        network=_USES_NETWORK.search(whole) is not None,
    )


@lru_cache(maxsize=256)
def hints_of_skill(code: SkillCode, body: str) -> Hints:
    code_blocks = body.split("```")[1::2]  # Every second piece lies between two fences.
    scripts = [code.text(path) for path in code.scripts[:_MOST_SCRIPTS]]
    return hints_in(code_blocks + scripts)


def missing_programs(names: Iterable[str]) -> list[str]:
    return sorted(name for name in set(names) - _PROVIDED if find_program(name, search_path()) is None)


@cache
def _program_pattern() -> re.Pattern[str]:
    """Matches a known name where a command would start: a line, a pipe, or a list of arguments."""
    return re.compile(rf"""(?:^[ \t]*+|\| |&& |\$\(|\[["'])({"|".join(well_known().programs)})["' ]""", re.MULTILINE)
