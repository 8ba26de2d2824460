"""The curated table of packages and programs."""

import tomllib
from functools import cache
from pathlib import Path
from typing import NamedTuple


class WellKnown(NamedTuple):
    python: dict[str, str]
    """Requirements by module."""
    large: frozenset[str]
    implied: dict[str, dict[str, str]]
    node: frozenset[str]
    programs: tuple[str, ...]


@cache
def well_known() -> WellKnown:
    table = tomllib.loads(Path(__file__).with_name("well_known.toml").read_text(encoding="utf-8"))
    python = table["python"]
    modules = {name: name.replace("_", "-") for name in python["same"] + python["large"]} | python["renamed"]
    return WellKnown(
        modules,
        frozenset(python["large"]),
        python["implied"],
        frozenset(table["node"]["same"]),
        tuple(table["programs"]),
    )
