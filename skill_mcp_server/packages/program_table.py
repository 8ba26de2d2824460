"""Reads the table of programs, programs.toml: those that arrive when they are called, and those that cannot."""

import sys
import tomllib
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import NamedTuple

from skill_mcp_server.core.machine import search_path
from skill_mcp_server.core.programs import find_program

BROWSER = "chromium"
BROWSER_NAMES = (BROWSER, "chromium-browser", "google-chrome", "google-chrome-stable")
INSTALLERS = ("pip", "pip3", "uv", "uvx", "pipx", "brew", "apt", "apt-get", "sudo")
IN_EVERY_RUN = frozenset({"python", "python3", *INSTALLERS})
"""Every run has these commands, or stand-ins for them."""


class ProgramTable(NamedTuple):
    """Lists the commands that the server knows."""

    packages: dict[str, str]
    """The package of conda-forge that has each command, perhaps with a version."""
    aliases: dict[str, str]
    """A command for each name that Homebrew or apt installs it by, where that is not a command itself."""
    advice: dict[str, str]
    """What to tell the user, for each command that only they can install."""
    products: dict[str, str]
    """For those of a known product, its name and the way to get it."""

    @property
    def commands(self) -> set[str]:
        return {*self.packages, *self.advice}


@cache
def program_table() -> ProgramTable:
    table = tomllib.loads(Path(__file__).with_name("programs.toml").read_text(encoding="utf-8"))
    packages: dict[str, str] = {}
    aliases: dict[str, str] = {}
    products: dict[str, str] = {}
    advice = dict.fromkeys(table["others"], "Ask the user to install it.")
    for package, commands in table["packages"].items():
        packages |= dict.fromkeys(commands, package)
        aliases[package.split()[0].partition("<")[0]] = commands[0]
    for product, entry in table["products"].items():
        way = entry.get(sys.platform, entry["otherwise"])
        words = f"It is part of {product}, which the server cannot install. Ask the user to {way}."
        advice |= dict.fromkeys(entry["commands"], f"{words} The next call then finds it, with no restart.")
        products |= dict.fromkeys(entry["commands"], f"{product}, ask the user to {way}.")
    return ProgramTable(packages=packages, aliases=aliases | table["aliases"], advice=advice, products=products)


def missing_programs(names: Iterable[str], *, may_install: bool = True) -> list[str]:
    """Returns those that the machine lacks, and that do not arrive when they are called."""
    arriving = set(IN_EVERY_RUN)
    if may_install:
        arriving.update(program_table().packages, BROWSER_NAMES)
    return sorted(name for name in set(names) - arriving if not is_on_this_machine(name))


def is_on_this_machine(name: str) -> bool:
    return find_program("soffice" if name == "libreoffice" else name, search_path()) is not None


def not_installed(name: str) -> str:
    """Says that a program is missing, and what would help."""
    advice = program_table().advice.get(name)
    otherwise = "If a Python or npm package has it, install that. Otherwise ask the user to install it."
    return f"The program {name} is not installed. {advice or otherwise}"
