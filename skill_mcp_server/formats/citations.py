"""The paths that a skill's instructions mention."""

import re
from collections.abc import Iterator
from typing import NamedTuple
from urllib.parse import unquote

from skill_mcp_server.formats.placeholders import PLUGIN_ROOT, SKILL_FOLDER

_PATH = r"[^\s`'\"()<>\[\]*|,;#]{1,300}"
_OUTWARD = re.compile(
    rf"(?:{SKILL_FOLDER.pattern})/(\.\./{_PATH})|({PLUGIN_ROOT.pattern})/({_PATH})|(?<![\w./])(\.\./{_PATH})"
)
_LINK = re.compile(r"\]\(<?([^\s()<>#?]{1,300})[^()\n]{0,300}\)")
_OWN_FILE = re.compile(r"(?<![\w./~$-])(?:\./)?((?:scripts|references|assets)/[\w./-]{1,300}\.\w{1,6})(?![\w/*{<-])")
_FENCE = re.compile(r"\s*(`{3,}|~{3,})")


class Citation(NamedTuple):
    path: str
    line: int


def outward_paths(body: str) -> Iterator[tuple[str, bool]]:
    """Paths that may leave the skill's folder, each with whether it starts at the plugin's root."""
    if "../" in body or "PLUGIN_ROOT" in body:
        for match in _OUTWARD.finditer(body):
            yield (match[1] or match[3] or match[4]).rstrip(".:"), bool(match[2])


def cited_files(body: str) -> Iterator[Citation]:
    """Files that the text presents as the skill's own. Links in code blocks are examples, and do not count."""
    fence = ""
    for number, line in enumerate(body.split("\n"), 1):
        if marker := _FENCE.match(line):
            fence = "" if fence and marker[1].startswith(fence) else fence or marker[1]
        line = re.sub(rf"(?:{SKILL_FOLDER.pattern})/", "", line)
        paths = _OWN_FILE.findall(line)
        if not fence:
            links = (unquote(link) for link in _LINK.findall(re.sub(r"`[^`]*`", "", line)))
            paths += [link for link in links if re.fullmatch(r"[\w.][\w ./\\-]*\.[A-Za-z]\w{0,5}", link)]
        for path in dict.fromkeys(path.removeprefix("./") for path in paths):
            yield Citation(path, number)
