"""Finds the paths that a skill's instructions mention."""

import re
from collections.abc import Iterator
from typing import NamedTuple
from urllib.parse import unquote

from skill_mcp_server.formats.placeholders import PLUGIN_ROOT, SKILL_FOLDER

_PATH = r"[^\s`'\"()<>\[\]*|,;#]{1,300}"
_OUTWARD_PATH = re.compile(
    rf"(?:{SKILL_FOLDER.pattern})/(?P<from_skill_folder>\.\./{_PATH})"
    rf"|(?:{PLUGIN_ROOT.pattern})/(?P<from_plugin_root>{_PATH})"
    rf"|(?:~|\$HOME|\$\{{HOME\}})/\.\w+/skills/(?P<other_skill>[\w-]{{1,99}})/"
    rf"|(?<![\w./])(?P<relative>\.\./{_PATH})"
)
_SKILL_FOLDER_PREFIX = re.compile(rf"(?:{SKILL_FOLDER.pattern})/")
_OWN_FILE = re.compile(r"(?<![\w./~$-])(?:\./)?((?:scripts|references|assets)/[\w./-]{1,300}\.\w{1,6})(?![\w/*{<-])")
_LINK_TARGET = re.compile(r"\]\(<?([^\s()<>#?]{1,300})[^()\n]{0,300}\)")
_RELATIVE_FILE = re.compile(r"[\w.][\w ./\\-]*\.[A-Za-z]\w{0,5}")
_INLINE_CODE = re.compile(r"`[^`]*`")
_CODE_FENCE = re.compile(r"\s*(?P<marker>`{3,}|~{3,})")


class OutwardPath(NamedTuple):
    """The instructions mention this path, which may leave the skill's folder."""

    path: str
    from_plugin_root: bool


class Citation(NamedTuple):
    """The instructions name one of the skill's own files on this line."""

    path: str
    line: int


def outward_paths(body: str) -> Iterator[OutwardPath]:
    """Yields the paths that may leave the skill's folder."""
    if "../" not in body and "PLUGIN_ROOT" not in body and "/skills/" not in body:
        return
    for match in _OUTWARD_PATH.finditer(body):
        path = match["from_skill_folder"] or match["from_plugin_root"] or match["relative"]
        if match["other_skill"]:
            path = f"../{match['other_skill']}"
        yield OutwardPath(path.rstrip(".:"), from_plugin_root=match["from_plugin_root"] is not None)


def cited_files(body: str) -> Iterator[Citation]:
    """Yields the files that the text presents as the skill's own."""
    open_fence = ""
    for number, written in enumerate(body.split("\n"), 1):
        open_fence = _fence_after(written, open_fence)
        line = _SKILL_FOLDER_PREFIX.sub("", written)
        paths = _OWN_FILE.findall(line)
        if not open_fence:  # Links in code blocks are examples, and do not count.
            paths += _linked_files(line)
        for path in dict.fromkeys(path.removeprefix("./") for path in paths):
            yield Citation(path, number)


def _fence_after(line: str, open_fence: str) -> str:
    """Returns the marker of the code block that is open after `line`, or an empty text."""
    fence = _CODE_FENCE.match(line)
    if not fence:
        return open_fence
    if not open_fence:
        return fence["marker"]
    if fence["marker"].startswith(open_fence):
        return ""
    return open_fence


def _linked_files(line: str) -> list[str]:
    files = []
    for target in _LINK_TARGET.findall(_INLINE_CODE.sub("", line)):
        path = unquote(target)
        if _RELATIVE_FILE.fullmatch(path):
            files.append(path)
    return files
