"""Says who is using the server."""

from dataclasses import dataclass
from typing import Protocol


class MakeLink(Protocol):
    """Makes a link by which a remote caller downloads a file of their workspace, or uploads into a folder."""

    def __call__(self, path: str, *, upload: bool = False) -> str: ...


@dataclass(frozen=True, kw_only=True)
class Caller:
    """Stands for the person behind a request. Whatever lists, reads or runs something is given one."""

    id: str
    """Names their workspace and their jobs, and stays the same when their token is replaced."""
    name: str
    """What people call them: a token's name or a JWT's subject, and otherwise the id."""
    groups: frozenset[str] = frozenset()
    make_link: MakeLink | None = None

    @property
    def remote(self) -> bool:
        """Says whether they call over HTTP, and so cannot open the server's paths."""
        return self.make_link is not None


LOCAL_USER = Caller(id="local", name="local")
"""Whoever started the server over stdio, or runs a command."""
