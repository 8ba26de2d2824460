"""Hides granted secrets in whatever a model or a log is shown."""

import base64
import html
import json
import math
import os
import re
import threading
from collections.abc import Iterable
from typing import Any
from urllib.parse import quote, quote_plus, unquote

# Masking a value such as "1" or "true" would wreck every result and protect nothing.
_SHORTEST_SECRET = 6
_SECRET_NAME = re.compile(r"HOOK|(^|_)(KEY|TOKEN|SECRET|PASSWORD|DSN|PRIVATE)(_|$)", re.IGNORECASE)
_SETTING_NAME = re.compile(r"(.*_)?(HOST|HOSTNAME|DOMAIN|REGION|MODEL|DIR|FOLDER|VERSION)", re.IGNORECASE)
# It has no login and no query, and its path has only short words and versions, such as `api` and `v1.0`.
_PLAIN_URL = re.compile(r"https?://[\w.-]+(:\d+)?(/([A-Za-z]{0,10}|v?\d(\.\d|[a-z]{0,5}\d?)))*")
_URL_PASSWORD = re.compile(r"://[^/:@\s]*:([^/\s]+)@")
_BITS_OF_A_BYTE, _BITS_OF_A_BASE64_DIGIT = 8, 6


class Mask:
    """Replaces each secret that it has learnt with stars.

    It forgets none, because files and running jobs may still hold a value after its grant was revoked.
    """

    def __init__(self, *, shared: "Mask | None" = None) -> None:
        self._shared = shared
        self._learnt: set[tuple[str, str]] = set()
        self._learning = threading.Lock()
        self._spellings: set[str] = set()
        self._base64_spellings: set[str] = set()
        self._pattern: re.Pattern[str] | None = None

    def __call__(self, text: str) -> str:
        """Keeps the length of `text`, so that offsets into it still hold."""
        if self._shared:
            text = self._shared(text)
        if self._pattern is None:
            return text
        return self._pattern.sub(lambda match: "*" * len(match[0]), text)

    def in_data(self, value: Any) -> Any:
        """Returns JSON data with every key and value masked."""
        if self._pattern is None:
            return self._shared.in_data(value) if self._shared else value
        if isinstance(value, dict):
            return {self(key): self.in_data(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self.in_data(item) for item in value]
        text = str(value)  # A secret of digits may have become a number.
        masked = self(text)
        return value if masked == text else masked

    def learn(self, variables: Iterable[tuple[str, str]]) -> None:
        """Takes the names and values of variables, and from now on hides each value that may be a secret."""
        with self._learning:
            if new := set(variables) - self._learnt:
                self._learn(new)
                self._learnt |= new

    def _learn(self, variables: Iterable[tuple[str, str]]) -> None:
        for name, value in variables:
            if _is_only_a_setting(name, value):
                continue
            passwords = [unquote(password) for password in _URL_PASSWORD.findall(value)]
            for secret in (value, *passwords):
                if len(secret) >= _SHORTEST_SECRET:
                    self._spellings |= _spellings_of(secret)
                    self._base64_spellings |= _in_base64(os.fsencode(secret))
        if self._spellings:
            longest_first = sorted(self._spellings, key=len, reverse=True)
            self._pattern = re.compile("|".join(map(self._pattern_for, longest_first)))

    def _pattern_for(self, spelling: str) -> str:
        if spelling in self._base64_spellings:  # The `base64` command breaks its output into lines.
            return r"(?:\r?\n)?".join(map(re.escape, spelling))
        return re.escape(spelling)


def _is_only_a_setting(name: str, value: str) -> bool:
    """Masking a base URL would break every link to that service. A webhook's URL is a secret all the same."""
    if _SECRET_NAME.search(name) or "@" in value:
        return False
    if "://" in value:
        return _PLAIN_URL.fullmatch(value) is not None
    return _SETTING_NAME.fullmatch(name) is not None


def _spellings_of(secret: str) -> set[str]:
    """Returns the secret as programs print it: plain, in a URL, in HTML, in a string literal and in base64."""
    data = os.fsencode(secret)
    spellings = {secret, quote(data, safe=""), quote(data), quote_plus(data), html.escape(secret)}
    spellings |= {repr(secret)[1:-1], ascii(secret)[1:-1], repr(data)[2:-1]}
    spellings |= _in_base64(data)
    for _ in range(2):  # JSON often holds JSON as text.
        for text in list(spellings):
            spellings |= _in_json(text)
    return spellings


def _in_json(text: str) -> set[str]:
    spellings = set()
    for ensure_ascii in (True, False):
        escaped = json.dumps(text, ensure_ascii=ensure_ascii)[1:-1]
        as_php_writes_it = escaped.replace("/", r"\/")
        as_go_writes_it = re.sub("[<>&]", lambda match: rf"\u{ord(match[0]):04x}", escaped)
        spellings |= {escaped, as_php_writes_it, as_go_writes_it}
    return spellings


def _in_base64(data: bytes) -> set[str]:
    """Inside a longer text, as in Basic auth, the digits depend on where in a group of three bytes the data starts."""
    spellings = set()
    for encode in (base64.b64encode, base64.urlsafe_b64encode):
        for offset in range(3):
            digits = encode(bytes(offset) + data).decode().rstrip("=")
            # The first and last digits may also hold bits of the neighbouring bytes.
            first = math.ceil(offset * _BITS_OF_A_BYTE / _BITS_OF_A_BASE64_DIGIT)
            end = (offset + len(data)) * _BITS_OF_A_BYTE // _BITS_OF_A_BASE64_DIGIT
            spellings |= {digits[first:end], digits[first:]}
    return spellings
