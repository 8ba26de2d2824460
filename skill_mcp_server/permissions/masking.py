"""Hides granted secrets in whatever a model or a log is shown."""

import base64
import os
import re
from collections.abc import Iterable
from urllib.parse import quote

# Masking a value such as "1" or "true" would wreck every result and protect nothing.
_SHORTEST_SECRET = 6


class Mask:
    """Replaces each secret that it has learnt with stars.

    It forgets none, because files and running jobs may still hold a value after its grant was revoked.
    """

    def __init__(self) -> None:
        self._spellings: set[str] = set()
        self._pattern: re.Pattern[str] | None = None

    def __call__(self, text: str) -> str:
        """Keeps the length of `text`, so that offsets into it still hold."""
        if self._pattern is None:
            return text
        return self._pattern.sub(lambda match: "*" * len(match[0]), text)

    def learn(self, secrets: Iterable[str]) -> None:
        for secret in secrets:
            if len(secret) >= _SHORTEST_SECRET:
                data = os.fsencode(secret)
                self._spellings |= {secret, quote(data, safe=""), base64.b64encode(data).decode().rstrip("=")}
        if self._spellings:
            longest_first = sorted(self._spellings, key=len, reverse=True)
            self._pattern = re.compile("|".join(re.escape(spelling) for spelling in longest_first))
