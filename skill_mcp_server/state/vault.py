"""Encrypts what the database must not hold in the clear, with a key that only the state folder has."""

import base64
import os
import secrets
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from skill_mcp_server.core.files import write_atomically

if TYPE_CHECKING:
    from cryptography.hazmat.primitives.ciphers.aead import AESGCM

_KEY_BYTES = 32
_NONCE_BYTES = 12


class Vault:
    """Uses AES-GCM. A `purpose` is part of the seal, so that a value cannot be moved to another row."""

    def __init__(self, state_dir: Path) -> None:
        self._key_file = state_dir / "keys" / "vault-v1"

    def seal(self, text: str, *, purpose: str) -> str:
        nonce = secrets.token_bytes(_NONCE_BYTES)
        data = nonce + self._cipher.encrypt(nonce, os.fsencode(text), ascii(purpose).encode())
        return base64.urlsafe_b64encode(data).decode()

    def open(self, sealed: str, *, purpose: str) -> str | None:
        """Returns None if it was altered, or was sealed with another key or for another purpose."""
        # Importing cryptography takes 15 ms.
        from cryptography.exceptions import InvalidTag  # noqa: PLC0415

        try:
            data = base64.urlsafe_b64decode(sealed)
            return os.fsdecode(self._cipher.decrypt(data[:_NONCE_BYTES], data[_NONCE_BYTES:], ascii(purpose).encode()))
        except (InvalidTag, ValueError):
            return None

    @cached_property
    def _cipher(self) -> "AESGCM":
        from cryptography.hazmat.primitives.ciphers.aead import AESGCM  # noqa: PLC0415

        return AESGCM(shared_key(self._key_file))


def shared_key(path: Path) -> bytes:
    """Returns the key in the file, which is made if need be."""
    if not path.exists():
        draft = path.with_name(f".{secrets.token_hex(8)}")
        write_atomically(draft, secrets.token_bytes(_KEY_BYTES))
        try:
            os.link(draft, path)  # Of replicas that start together, the first wins.
        except OSError:
            if not path.exists():  # This disk has no hard links.
                os.replace(draft, path)
        draft.unlink(missing_ok=True)
    return path.read_bytes()
