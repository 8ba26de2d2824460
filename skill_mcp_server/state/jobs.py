"""Work that outlasts its call. A job is a folder, so any process that shares the state folder can answer for it."""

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

_KEPT_DAYS = 7
_HANDLE = re.compile(r"[0-9a-f]{16}")


@dataclass(frozen=True)
class Job:
    folder: Path

    @property
    def handle(self) -> str:
        return self.folder.name

    def beat(self, status: str) -> None:
        write_atomically(self.folder / "heartbeat", status.encode(errors="replace"), durable=False)

    def status(self) -> str:
        return (self.folder / "heartbeat").read_text(encoding="utf-8")

    def request_cancel(self) -> None:
        (self.folder / "cancel").touch()

    def cancel_requested(self) -> bool:
        return (self.folder / "cancel").exists()

    def finish(self, result: Result) -> None:
        """`result` has been presented, so its text and attachments are all there is to it."""
        images = [[base64.b64encode(image.data).decode(), image.mime_type] for image in result.images]
        document = {"version": FORMAT_VERSION, "ok": result.ok, "text": result.text, "images": images}
        document |= {"blocks": result.blocks, "structured": result.structured}
        write_atomically(self.folder / "result.json", json.dumps(document).encode())

    def result(self) -> Result | None:
        """None while it runs."""
        # The heartbeat is read first: a job that ends between the two looks must not seem dead.
        silent_for = time.time() - os.stat(self.folder / "heartbeat").st_mtime
        try:
            document = json.loads((self.folder / "result.json").read_bytes())
        except FileNotFoundError:
            if silent_for < STALE_SECONDS:
                return None
            text = "The job failed: its server has stopped. Check what it left in the workspace before trying again."
            return Result(text, ok=False)
        images = tuple(Image(base64.b64decode(data), mime_type) for data, mime_type in document["images"])
        return Result(
            document["text"],
            ok=document["ok"],
            images=images,
            blocks=tuple(document["blocks"]),
            structured=document["structured"],
        )


class Jobs:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def create(self, owner: str, status: str) -> Job:
        own_folder(self._folder, "--state-dir", mode=0o700)
        self._forget_old()
        job = Job(self._folder / secrets.token_hex(8))
        job.beat(status)
        write_atomically(job.folder / "job.json", json.dumps({"version": FORMAT_VERSION, "owner": owner}).encode())
        return job

    def find(self, handle: str, owner: str) -> Job:
        """Someone else's job is as unknown as one that never was."""
        with suppress(OSError, ValueError, KeyError):
            if (
                _HANDLE.fullmatch(handle)
                and json.loads((self._folder / handle / "job.json").read_bytes())["owner"] == owner
            ):
                return Job(self._folder / handle)
        raise Error(f"No job {quote(handle)}. Give the handle from a `job:` line; jobs are kept for {_KEPT_DAYS} days.")

    def _forget_old(self) -> None:
        for folder in self._folder.iterdir():
            with suppress(OSError):
                if time.time() - folder.stat().st_mtime > _KEPT_DAYS * 24 * 3600:
                    shutil.rmtree(folder)
