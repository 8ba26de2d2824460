"""Picks the images that a run's result shows, from among the files that it made."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from skill_mcp_server.core.errors import Error
from skill_mcp_server.core.guard import confine
from skill_mcp_server.results.file_pages import image_in
from skill_mcp_server.results.result import Image

_SUFFIXES = (".png", ".jpg", ".jpeg", ".gif", ".webp")
_MOST_IMAGES = 4


def image_paths(paths: Iterable[str]) -> list[str]:
    """Returns the first few of the paths that are named like images."""
    named_so = [path for path in paths if path.lower().endswith(_SUFFIXES)]
    return named_so[:_MOST_IMAGES]


def read_images(paths: Iterable[str], *, folders: Sequence[Path]) -> tuple[Image, ...]:
    """Returns those of the files that are images, and really lie in one of the folders."""
    images = []
    for path in paths:
        target = confine(path, folders)
        if target is None:
            continue
        with suppress(OSError, Error), target.open() as file:
            if image := image_in(file):
                images.append(image)
    return tuple(images)
