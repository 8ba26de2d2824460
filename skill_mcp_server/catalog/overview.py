"""What a library covers, in few words: its categories, its common topics and its languages."""

import re
from collections import Counter
from collections.abc import Collection, Iterable

from skill_mcp_server.core.skill import Skill

_SCRIPTS = {
    "Japanese": re.compile(r"[\u3040-\u30ff]"),
    "Korean": re.compile(r"[\uac00-\ud7af]"),
    "Chinese": re.compile(r"[\u4e00-\u9fff]"),
    "a Cyrillic script": re.compile(r"[\u0400-\u04ff]"),
}
_ANY_SCRIPT = re.compile("|".join(script.pattern for script in _SCRIPTS.values()))
_FILLER = {"and", "for", "the", "with", "from", "skill", "skills"}


def coverage(skills: Collection[Skill], *, room: int) -> str:
    """The ids while they fit in `room` bytes, else a map."""
    if len(skills) < room and len((ids := f"Skills: {', '.join(skill.id for skill in skills)}.").encode()) <= room:
        return ids
    text = f"{len(skills):,} skills."
    if (categories := subcategories(skills, "")).total() > 1:
        text += _listed(" Categories: ", (f"{name} ({number})" for name, number in categories.most_common()), room // 2)
    words = Counter(word for skill in skills for word in skill.id.split("-") if len(word) > 2 and word.isalpha())
    topics = (word for word, _ in words.most_common() if word not in _FILLER)
    return text + _listed(" Topics: ", topics, room - len(text.encode()))


def subcategories(skills: Iterable[Skill], parent: str) -> Counter[str]:
    """The categories one level below `parent`, with the number of skills in each."""
    depth = parent.count("/") + 1 if parent else 0
    below: Counter[str] = Counter()
    for category, number in Counter(skill.category for skill in skills).items():
        if category != parent and (not parent or category.startswith(f"{parent}/")):
            below["/".join(category.split("/")[: depth + 1])] += number
    return below


def languages(skills: Collection[Skill]) -> list[str]:
    """By script, commonest first. Latin script is taken for English."""
    found = Counter(language_of(skill.meta.description) for skill in skills)
    return [language for language, _ in found.most_common()]


def language_of(text: str) -> str:
    if text.isascii() or not _ANY_SCRIPT.search(text):
        return "English"
    return next((name for name, script in _SCRIPTS.items() if len(script.findall(text)) > 3), "English")


def _listed(heading: str, items: Iterable[str], room: int) -> str:
    room -= len(heading) + len(", ….".encode())
    fitting = []
    for item in items:
        room -= len(item.encode(errors="replace")) + 2
        if room < 0:
            fitting.append("…")
            break
        fitting.append(item)
    return f"{heading}{', '.join(fitting)}." if len(fitting) > (room < 0) else ""
