"""Guesses from a skill's text what it needs from the machine: programs, keys and the network."""

import re
from collections.abc import Iterable
from contextlib import suppress
from functools import cache, lru_cache
from typing import NamedTuple

from skill_mcp_server.core.destinations import HostRule
from skill_mcp_server.packages.program_table import program_table
from skill_mcp_server.packages.skill_code import SkillCode

_SECRET = r"[A-Z][A-Z0-9_]{0,60}(?:KEY|TOKEN|SECRET|PASSWORD)"
_READS_VARIABLE = re.compile(
    r"""(?:environ(?:\.get\(|\[)|getenv\(|process\.env(?:\.|\[))\s*+["']?([A-Z][A-Z0-9_]++)"""
    rf"|\$\{{?({_SECRET})\b"
)
# Code that reads a variable in one of these ways has no value to fall back on.
_NEEDS_VARIABLE = re.compile(
    r"""environ\[["']([A-Z][A-Z0-9_]++)["']\](?! ?=[^=])|\$\{([A-Z][A-Z0-9_]++):\?"""
    r"""|(?:environ\.get\(|getenv\()["']([A-Z][A-Z0-9_]{0,60}_(?:URL|BASE|ENDPOINT))["']\)(?! or)"""
)
# A script hands a value of its own to a command, as in `OUT="$file" python -`. An example's value starts with no `$`.
_SETS_VARIABLE = re.compile(r"""(?<![\w$-])([A-Z][A-Z0-9_]++)="?\$\{?[a-z]""")
# An address that is used starts a string or follows curl. One in a comment or a message does neither.
_USES_ADDRESS = re.compile(
    r"""(?:["'`]|\bcurl [^\n|#]{0,100}?)(https://[a-z0-9.-]++(?::\d++)?|http://(?:localhost|127\.0\.0\.1):\d++)[/"'`\s]"""
)
_MOST_HOSTS = 3
_USES_NETWORK = re.compile(
    r"(?:import (?:\w++, ){0,9}|from )(?:requests|httpx|aiohttp|openai|anthropic)\b|urllib\.request|curl |fetch\(|axios"
)
_MOST_SCRIPTS = 100
_ALSO_PLAIN_WORDS = frozenset("age buf composite convert dot fd file go gs just make parallel sd timeout tree".split())


class Hints(NamedTuple):
    """Holds what some code seems to use."""

    programs: frozenset[str] = frozenset()
    variables: frozenset[str] = frozenset()
    needed_variables: frozenset[str] = frozenset()
    network: bool = False
    hosts: tuple[HostRule, ...] = ()
    """The hosts that it names, if they are few enough to be those that it uses."""

    @property
    def secrets(self) -> frozenset[str]:
        return frozenset(filter(is_named_like_a_secret, self.variables))


def is_named_like_a_secret(variable: str) -> bool:
    return re.fullmatch(_SECRET, variable) is not None


def hints_in(texts: Iterable[str]) -> Hints:
    whole = "\n".join(texts)
    uses_network = _USES_NETWORK.search(whole) is not None
    read = {in_code or in_shell for in_code, in_shell in _READS_VARIABLE.findall(whole)}
    needed = set(map("".join, _NEEDS_VARIABLE.findall(whole)))
    own = set(_SETS_VARIABLE.findall(whole))
    return Hints(
        programs=frozenset(_program_pattern().findall(whole)),
        variables=frozenset(read - own),
        needed_variables=frozenset(needed - own),
        network=uses_network,
        hosts=_hosts_in(whole) if uses_network else (),
    )


def _hosts_in(text: str) -> tuple[HostRule, ...]:
    hosts = []
    for address in dict.fromkeys(_USES_ADDRESS.findall(text)):
        with suppress(ValueError):
            hosts.append(HostRule.parse(address))
    if len(hosts) > _MOST_HOSTS:
        return ()
    return tuple(host for host in hosts if not host.is_link_local)


@lru_cache(maxsize=256)
def hints_of_skill(code: SkillCode, body: str) -> Hints:
    code_blocks = body.split("```")[1::2]  # Every second piece lies between two fences.
    scripts = [code.text(path) for path in code.scripts[:_MOST_SCRIPTS]]
    return hints_in(code_blocks + scripts)


@cache
def _program_pattern() -> re.Pattern[str]:
    """Matches a known name where a command would start: a line, a pipe, or a list of arguments."""
    names = "|".join(sorted(program_table().commands - _ALSO_PLAIN_WORDS))
    return re.compile(rf"""(?:^[ \t]*+|\| |&& |\$\(|\[["'])({names})["' ]""", re.MULTILINE)
