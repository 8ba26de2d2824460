"""Defines one line of a diagnosis."""

from typing import Literal, NamedTuple


class Finding(NamedTuple):
    """Says how one part of the installation is, and how to mend it if it is broken."""

    subject: str
    level: Literal["ok", "note", "error"]
    message: str
