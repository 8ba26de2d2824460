"""Reads a function's docstring, in Google's, NumPy's or Sphinx's style."""

from collections.abc import Callable
from typing import NamedTuple

import griffe

_DOCSTRING_PARSERS: list[Callable[..., list[griffe.DocstringSection]]] = [
    griffe.parse_google,
    griffe.parse_numpy,
    griffe.parse_sphinx,
]


class Docstring(NamedTuple):
    """Holds what a docstring says of a function, and of each of its parameters."""

    description: str
    parameters: dict[str, str]
    """The description of each parameter, by its name."""


def read_docstring(text: str) -> Docstring:
    # griffe's own guess at the style misses short docstrings, so the style that finds the most wins.
    candidates = [parse(griffe.Docstring(text), warnings=False) for parse in _DOCSTRING_PARSERS]
    prose = []
    parameters = {}
    for section in max(candidates, key=_count_structured_sections):
        if isinstance(section, griffe.DocstringSectionText):
            prose.append(section.value)
        elif isinstance(section, griffe.DocstringSectionParameters):
            for parameter in section.value:
                parameters[parameter.name] = _on_one_line(parameter.description)
        elif isinstance(section, griffe.DocstringSectionReturns):
            prose.append("Returns:")
            for returned in section.value:
                prose.append(returned.description)
    return Docstring(_on_one_line(" ".join(prose)), parameters)


def _count_structured_sections(sections: list[griffe.DocstringSection]) -> int:
    return len([section for section in sections if section.kind != "text"])


def _on_one_line(text: str) -> str:
    return " ".join(text.split())
