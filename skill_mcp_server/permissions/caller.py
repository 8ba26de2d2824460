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
    """What people call them: a token's name, or a JWT's e-mail address or subject, and otherwise the id."""
    known_as: frozenset[str] = frozenset()
    """All that `[access]` may call them by: the names that are vouched for, and the groups in their JWT."""
    make_link: MakeLink | None = None
    console_url: str = ""
    """Where a remote caller reaches the console, if it is served."""

    @property
    def remote(self) -> bool:
        """Says whether they call over HTTP, and so cannot open the server's paths."""
        return self.id != LOCAL_USER.id


LOCAL_USER = Caller(id="local", name="local")
"""Whoever started the server over stdio, or runs a command."""

ANONYMOUS = Caller(id="anonymous", name="anonymous")
"""Everyone, on a server that asks for no token; and whoever has not been let in."""
