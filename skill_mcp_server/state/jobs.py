"""Stores work that outlasts its call.

A job is a folder, so any process that shares the state folder can answer for it.
"""

import base64
import json
import os
import re
import secrets
import shutil
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from skill_mcp_server.core.errors import Error
from skill_mcp_server.core.files import own_folder, write_atomically
from skill_mcp_server.core.text import quote
from skill_mcp_server.results.result import Image, Result

FORMAT_VERSION = 1
STALE_SECONDS = 15.0
"""A job without a heartbeat for this long counts as dead."""

_KEPT_DAYS = 7
_KEPT_SECONDS = _KEPT_DAYS * 24 * 3600
_HANDLE_BYTES = 8
_HANDLE = re.compile(r"[0-9a-f]{16}")

# The files in a job's folder.
_OWNER_FILE = "job.json"
_HEARTBEAT_FILE = "heartbeat"
_CANCEL_FILE = "cancel"
_RESULT_FILE = "result.json"
_OUTPUT_FILE = "output"
_SEEN_FILE = "seen"


@dataclass(frozen=True)
class Job:
    """Reads and writes the folder of one job."""

    folder: Path

    @property
    def handle(self) -> str:
        return self.folder.name

    @property
    def started_at(self) -> float:
        return os.stat(self.folder / _OWNER_FILE).st_mtime

    def beat(self, status: str) -> None:
        """Records that the job is still alive, and what it is doing."""
        write_atomically(self.folder / _HEARTBEAT_FILE, status.encode(errors="replace"), durable=False)

    def status(self) -> str:
        return (self.folder / _HEARTBEAT_FILE).read_text(encoding="utf-8")

    def add_output(self, text: str) -> None:
        with open(self.folder / _OUTPUT_FILE, "ab") as file:
            file.write(text.encode(errors="replace"))

    def take_output(self) -> str:
        """Returns what the job has printed since the last time."""
        seen = 0
        with suppress(FileNotFoundError):
            seen = int((self.folder / _SEEN_FILE).read_bytes())
        try:
            with open(self.folder / _OUTPUT_FILE, "rb") as file:
                file.seek(seen)
                data = file.read()
        except FileNotFoundError:
            return ""
        write_atomically(self.folder / _SEEN_FILE, str(seen + len(data)).encode(), durable=False)
        return data.decode(errors="replace")

    def request_cancel(self) -> None:
        (self.folder / _CANCEL_FILE).touch()

    def cancel_requested(self) -> bool:
        return (self.folder / _CANCEL_FILE).exists()

    def finish(self, result: Result) -> None:
        """Stores a result that has been presented, so that its text and attachments are all there is to it."""
        write_atomically(self.folder / _RESULT_FILE, _encode_result(result))
        with suppress(OSError):  # The result has all of it.
            (self.folder / _OUTPUT_FILE).unlink()

    def result(self) -> Result | None:
        """Returns the result, or None while the job runs."""
        # The heartbeat is read first: a job that ends between the two looks must not seem dead.
        silent_seconds = time.time() - os.stat(self.folder / _HEARTBEAT_FILE).st_mtime
        try:
            stored = (self.folder / _RESULT_FILE).read_bytes()
        except FileNotFoundError:
            if silent_seconds < STALE_SECONDS:
                return None
            text = "The job failed: its server has stopped. Check what it left in the workspace before trying again."
            return Result(text, ok=False)
        return _decode_result(stored)


class Jobs:
    """Creates and finds the jobs in one folder, and deletes the old ones."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def create(self, owner: str, status: str) -> Job:
        own_folder(self._folder, "--state-dir", mode=0o700)
        self._delete_old_jobs()
        job = Job(self._folder / secrets.token_hex(_HANDLE_BYTES))
        job.beat(status)
        document = {"version": FORMAT_VERSION, "owner": owner}
        write_atomically(job.folder / _OWNER_FILE, json.dumps(document).encode())
        return job

    def find(self, handle: str, owner: str) -> Job:
        """Returns a job of `owner`'s. Someone else's job gets the same error as one that never existed."""
        if _HANDLE.fullmatch(handle):
            job = Job(self._folder / handle)
            with suppress(OSError, ValueError, KeyError):
                document = json.loads((job.folder / _OWNER_FILE).read_bytes())
                if document["owner"] == owner:
                    return job
        raise Error(f"No job {quote(handle)}. Give the handle from a `job:` line; jobs are kept for {_KEPT_DAYS} days.")

    def running(self, owner: str) -> list[Job]:
        """Returns the jobs of `owner`'s that have not ended, oldest first."""
        jobs = []
        for folder in self._folder.glob("*"):
            with suppress(Error, OSError):
                job = self.find(folder.name, owner)
                if not (folder / _RESULT_FILE).exists() and job.result() is None:
                    jobs.append(job)
        return sorted(jobs, key=lambda job: job.started_at)

    def _delete_old_jobs(self) -> None:
        for folder in self._folder.iterdir():
            with suppress(OSError):
                age = time.time() - folder.stat().st_mtime
                if age > _KEPT_SECONDS:
                    shutil.rmtree(folder)


def _encode_result(result: Result) -> bytes:
    images = []
    for image in result.images:
        encoded = base64.b64encode(image.data).decode()
        images.append([encoded, image.mime_type])
    document = {
        "version": FORMAT_VERSION,
        "ok": result.ok,
        "text": result.text,
        "images": images,
        "blocks": result.blocks,
        "structured": result.structured,
    }
    return json.dumps(document).encode()


def _decode_result(stored: bytes) -> Result:
    document = json.loads(stored)
    images = []
    for encoded, mime_type in document["images"]:
        images.append(Image(base64.b64decode(encoded), mime_type))
    return Result(
        document["text"],
        ok=document["ok"],
        images=tuple(images),
        blocks=tuple(document["blocks"]),
        structured=document["structured"],
    )
