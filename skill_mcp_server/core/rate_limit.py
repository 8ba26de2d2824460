"""Limits how many requests each caller makes in a second."""

import time
from typing import NamedTuple

_MOST_BUCKETS = 10_000


class _Bucket(NamedTuple):
    tokens: float
    updated_at: float


class RateLimit:
    """Keeps a token bucket for each caller, which holds one second's worth. A rate of 0 is no limit."""

    def __init__(self, per_second: float) -> None:
        self._per_second = per_second
        self._buckets: dict[str, _Bucket] = {}

    def allows(self, key: str) -> bool:
        """Says whether `key` may make a request now, and counts it if so."""
        if not self._per_second:
            return True
        now = time.monotonic()
        if len(self._buckets) > _MOST_BUCKETS:
            # A bucket that has rested for a second is full again, just as a new one would be.
            self._buckets = {name: bucket for name, bucket in self._buckets.items() if now - bucket.updated_at < 1}

        bucket = self._buckets.get(key, _Bucket(tokens=self._per_second, updated_at=now))
        refill = (now - bucket.updated_at) * self._per_second
        tokens = min(self._per_second, bucket.tokens + refill)
        allowed = tokens >= 1
        if allowed:
            tokens -= 1
        self._buckets[key] = _Bucket(tokens=tokens, updated_at=now)
        return allowed
