"""Signs browsers in, by a one-time secret that no model and no skill's code gets to see.

A cookie alone would not do, because a browser sends it to every port of 127.0.0.1, also to a server that a skill has
started. So each session has a secret path too, and its cookie is sent only to addresses below that.
"""

import html
import secrets
import time
import webbrowser
from collections import deque
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import urlencode

import anyio
from anyio.to_thread import run_sync

from skill_mcp_server.core.errors import Error
from skill_mcp_server.core.files import own_folder, write_atomically

PREFIX = "/console/"
SECRET_SECONDS = 600

# Any program on this computer can ask for a browser to be opened. It gains nothing, but could be a nuisance.
_MOST_OPENINGS = 5
_OPENINGS_SECONDS = 300
# Some browsers' commands return only when their window is closed.
_BROWSER_SECONDS = 5


@dataclass(frozen=True)
class Session:
    """Is one browser that has signed in."""

    key: str = field(default_factory=lambda: secrets.token_urlsafe(16))
    cookie: str = field(default_factory=secrets.token_urlsafe, repr=False)
    notices: list[str] = field(default_factory=list)
    """These are shown on the next page."""

    @property
    def base(self) -> str:
        return f"{PREFIX}s/{self.key}/"


class SignIns:
    """Makes one-time secrets, and exchanges them for sessions. All of them end with the process."""

    def __init__(self, state_dir: Path) -> None:
        self.last_used_at = time.monotonic()
        self._folder = state_dir / "sign-in"
        self._expiries: dict[str, float] = {}
        self._files: dict[str, Path] = {}
        self._sessions: dict[str, Session] = {}
        self._opened_at: deque[float] = deque(maxlen=_MOST_OPENINGS)

    def one_time_link(self, origin: str, page: str) -> str:
        """Returns a link that signs in whoever follows it first. Give it only to the user."""
        return self._link_with(self._new_secret(), origin, page)

    async def open_browser(self, origin: str, page: str) -> bool:
        """Opens a page in the user's own browser, signed in. Says whether there is one."""
        now = time.monotonic()
        if len(self._opened_at) == _MOST_OPENINGS and now - self._opened_at[0] < _OPENINGS_SECONDS:
            raise Error("The console has been opened several times just now. Look among your tabs, or wait 5 minutes.")
        self._opened_at.append(now)

        # Other processes can read a command line, so the browser is given a private file that leads to the link.
        secret = self._new_secret()
        link = html.escape(self._link_with(secret, origin, page))
        file = own_folder(self._folder, "--state-dir", mode=0o700) / f"{secrets.token_hex(8)}.html"
        self._files[secret] = file
        markup = f'<!doctype html><meta http-equiv="refresh" content="0;url={link}"><a href="{link}">Sign in</a>'
        write_atomically(file, markup.encode(), durable=False)
        with anyio.move_on_after(_BROWSER_SECONDS):
            return await run_sync(webbrowser.open, file.as_uri(), abandon_on_cancel=True)
        return True

    def redeem(self, secret: str) -> Session | None:
        """Uses a secret up, and returns a new session if it was good."""
        expiry = self._expiries.pop(secret, None)
        if file := self._files.pop(secret, None):
            file.unlink(missing_ok=True)
        if expiry is None or time.monotonic() > expiry:
            return None
        session = Session()
        self._sessions[session.key] = session
        return session

    def session(self, key: str, *, cookie: str) -> Session | None:
        session = self._sessions.get(key)
        if session is None or not secrets.compare_digest(session.cookie.encode(), cookie.encode()):
            return None
        self.last_used_at = time.monotonic()
        return session

    def close(self) -> None:
        for file in self._files.values():
            file.unlink(missing_ok=True)

    def _new_secret(self) -> str:
        secret = secrets.token_urlsafe()
        self._expiries[secret] = time.monotonic() + SECRET_SECONDS
        return secret

    def _link_with(self, secret: str, origin: str, page: str) -> str:
        return f"{origin}{PREFIX}sign-in?{urlencode({'secret': secret, 'page': page})}"
