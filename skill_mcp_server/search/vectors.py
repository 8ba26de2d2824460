"""One model's vectors by the digest of their text, in a file that servers share and only ever append to."""

from contextlib import suppress
from pathlib import Path
from zlib import crc32

import numpy as np

from skill_mcp_server.search.bert import Array

_DIGEST_BYTES = 16


class Vectors:
    """Each record has a mark and a checksum, so one that is cut short or damaged costs only itself."""

    def __init__(self, file: Path, size: int) -> None:
        self._file = file
        self._record_bytes = _DIGEST_BYTES + 2 * size
        self._known: dict[bytes, bytes] = {}
        self._read_to = 0

    def get(self, digest: str) -> Array | None:
        if digest.encode() not in self._known:
            self._read_new()
        data = self._known.get(digest.encode())
        return None if data is None else np.frombuffer(data, np.float16)

    def put(self, digest: str, vector: Array) -> Array:
        """Returns it as it will be read back, so that a second start ranks alike."""
        data = self._known[digest.encode()] = vector.astype(np.float16).tobytes()
        record = digest.encode() + data
        with suppress(OSError):
            self._file.parent.mkdir(parents=True, exist_ok=True)
            with open(self._file, "ab", buffering=0) as file:
                file.write(b"VEC1" + crc32(record).to_bytes(4) + record)
        return np.frombuffer(data, np.float16)

    def _read_new(self) -> None:
        with suppress(OSError), open(self._file, "rb") as file:
            start = file.seek(self._read_to)
            data, at = file.read(), -1
            while (at := data.find(b"VEC1", at + 1)) >= 0:
                record = data[at + 8 : at + 8 + self._record_bytes]
                if crc32(record).to_bytes(4) == data[at + 4 : at + 8]:
                    self._known[record[:_DIGEST_BYTES]] = record[_DIGEST_BYTES:]
                    self._read_to = start + at + 8 + len(record)
