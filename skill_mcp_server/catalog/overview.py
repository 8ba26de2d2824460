"""Says in few words what a set of skills covers: its categories, its common topics and its languages."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator

from skill_mcp_server.core.skill import Skill

_LETTERS_BY_LANGUAGE = {
    "Japanese": re.compile(r"[\u3040-\u30ff]"),
    "Korean": re.compile(r"[\uac00-\ud7af]"),
    "Chinese": re.compile(r"[\u4e00-\u9fff]"),
    "a Cyrillic script": re.compile(r"[\u0400-\u04ff]"),
}
_ANY_OF_THOSE_LETTERS = re.compile("|".join(letters.pattern for letters in _LETTERS_BY_LANGUAGE.values()))
_FEWEST_LETTERS_OF_A_LANGUAGE = 4
_SHORTEST_TOPIC = 3
_STOP_WORDS = {"and", "for", "the", "with", "from", "skill", "skills"}


def coverage(skills: Collection[Skill], *, room: int) -> str:
    """Returns the ids of the skills if they fit in `room` bytes, and otherwise their number, categories and topics."""
    ids = [skill.id for skill in skills]
    all_ids = f"Skills: {', '.join(ids)}."
    if len(all_ids.encode()) <= room:
        return all_ids

    text = f"{len(skills):,} skills."
    categories = subcategories(skills, parent="")
    if categories.total() > 1:
        labels = [f"{name} ({number})" for name, number in categories.most_common()]
        text += _fitted_list(" Categories: ", labels, room=room // 2)
    text += _fitted_list(" Topics: ", _topics(ids), room=room - len(text.encode()))
    return text


def subcategories(skills: Iterable[Skill], parent: str) -> Counter[str]:
    """Returns the categories one level below `parent`, with the number of skills in each."""
    prefix = f"{parent}/" if parent else ""
    sizes = Counter(skill.category for skill in skills)
    below: Counter[str] = Counter()
    for category, number in sizes.items():
        if category != parent and category.startswith(prefix):
            child, _, _deeper = category.removeprefix(prefix).partition("/")
            below[prefix + child] += number
    return below


def languages(skills: Collection[Skill]) -> list[str]:
    """Returns the languages of the skills' descriptions, commonest first."""
    found = Counter(language_of(skill.meta.description) for skill in skills)
    return [language for language, _number in found.most_common()]


def language_of(text: str) -> str:
    """Guesses a language from the script alone. Latin script is taken for English."""
    if text.isascii() or not _ANY_OF_THOSE_LETTERS.search(text):
        return "English"
    for language, letters in _LETTERS_BY_LANGUAGE.items():
        if len(letters.findall(text)) >= _FEWEST_LETTERS_OF_A_LANGUAGE:
            return language
    return "English"


def _topics(ids: list[str]) -> Iterator[str]:
    """Yields the meaningful words in the ids, commonest first."""
    words: list[str] = []
    for skill_id in ids:
        words += skill_id.split("-")
    for word, _number in Counter(words).most_common():
        if len(word) >= _SHORTEST_TOPIC and word.isalpha() and word not in _STOP_WORDS:
            yield word


def _fitted_list(heading: str, items: Iterable[str], *, room: int) -> str:
    """Returns the heading and as many items as fit in `room` bytes, or an empty text if none does."""
    separator = ", "
    cut_ending = ", …."
    room -= len(heading) + len(cut_ending.encode())
    fitting = []
    ending = "."
    for item in items:
        room -= len(item.encode(errors="replace")) + len(separator)
        if room < 0:
            ending = cut_ending
            break
        fitting.append(item)
    if not fitting:
        return ""
    return heading + separator.join(fitting) + ending
