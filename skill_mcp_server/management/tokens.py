"""Makes, lists and revokes the tokens in the token file, and leaves its other lines as they are."""

import re
import secrets
import stat
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock

from skill_mcp_server.config import config_file
from skill_mcp_server.config.settings import Settings
from skill_mcp_server.core.errors import Error, SettingsError
from skill_mcp_server.core.files import refuse_if_read_only, write_atomically
from skill_mcp_server.core.names import suggestion
from skill_mcp_server.core.text import quote
from skill_mcp_server.permissions.caller import ANONYMOUS, LOCAL_USER
from skill_mcp_server.permissions.tokens import HASHED_LINE, hash_of, names_on
from skill_mcp_server.state.records import Records

_NAME = re.compile(r"\w[\w.@+-]{0,99}")
_TOKEN_BYTES = 32


class Listed(NamedTuple):
    """Is one caller of the token file."""

    name: str
    is_hashed: bool


def list_tokens(settings: Settings) -> list[Listed]:
    path = _file_of(settings)
    if not path.exists():
        raise Error(f"There is no file {path}. `token add` makes it.")
    lines = config_file.read_text(path).split("\n")
    return [Listed(names[-1], bool(HASHED_LINE.fullmatch(line))) for line in lines if (names := names_on(line))]


def add_token(settings: Settings, name: str) -> str:
    """Returns the new token, of which only the hash is stored."""
    if not _NAME.fullmatch(name) or name in (LOCAL_USER.name, ANONYMOUS.name):
        raise SettingsError(f"{quote(name)} cannot be a caller's name. Use letters, digits and . @ + - _")
    token = secrets.token_hex(_TOKEN_BYTES)
    with _editing(settings, name, outcome="added") as lines:
        if any(name in names_on(line) for line in lines):
            raise Error(f"{name} has a token already. To replace it, revoke it first: they keep their files and keys.")
        lines.append(f"{name}: sha256:{hash_of(token)}")
    return token


def revoke_token(settings: Settings, name: str) -> None:
    with _editing(settings, name, outcome="revoked") as lines:
        kept = [line for line in lines if name not in names_on(line)]
        if kept == lines:
            names = [each.name for each in list_tokens(settings)]
            raise Error(f"{quote(name)} has no token in {settings.token_file}.{suggestion(name, names)}")
        lines[:] = kept


@contextmanager
def _editing(settings: Settings, name: str, *, outcome: str) -> Iterator[list[str]]:
    path = _file_of(settings)
    refuse_if_read_only(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(path.with_name(f".{path.name}.lock")):
        # `splitlines` also splits at a form feed or U+2028, which would turn the rest of a comment into a token.
        text = config_file.read_text(path).removesuffix("\n")
        lines = text.split("\n") if text else []
        yield lines
        mode = stat.S_IMODE(path.stat().st_mode) if path.exists() else None
        write_atomically(path, "".join(f"{line}\n" for line in lines).encode(), mode=mode)
    with closing(Records(settings)) as records:
        records.audit.record_now(LOCAL_USER, "token", outcome=outcome, detail=name)


def _file_of(settings: Settings) -> Path:
    if settings.token_file is None:
        raise SettingsError("Name the file of tokens with --token-file, and give the server the same one.")
    return settings.token_file
