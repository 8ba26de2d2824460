"""Reads the table of well-known packages, well_known.toml."""

import tomllib
from functools import cache
from pathlib import Path
from typing import NamedTuple


class WellKnown(NamedTuple):
    """Lists the packages that may be installed just because code imports them."""

    python: dict[str, str]
    """The requirement for each module."""
    large: frozenset[str]
    """Modules that are not installed for an import inside a function."""
    implied: dict[str, dict[str, str]]
    """For a module, the packages that it also needs when the code holds a certain text."""
    calls: dict[str, list[str]]
    """For a module, the programs that it starts."""
    node: frozenset[str]
    python_commands: dict[str, str]
    """The requirement for each command that a package brings."""
    node_commands: dict[str, str]

    @property
    def commands(self) -> set[str]:
        return {*self.python_commands, *self.node_commands}


@cache
def well_known() -> WellKnown:
    table = tomllib.loads(Path(__file__).with_name("well_known.toml").read_text(encoding="utf-8"))
    python = table["python"]
    modules = {name: name.replace("_", "-") for name in python["same"] + python["large"]}
    return WellKnown(
        python=modules | python["renamed"],
        large=frozenset(python["large"]),
        implied=python["implied"],
        node=frozenset(table["node"]["same"]),
        calls=python["calls"],
        python_commands=python["commands"],
        node_commands=table["node"]["commands"],
    )
