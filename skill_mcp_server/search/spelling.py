"""Finds the typing errors in a request, with the words of the documents' summaries as the dictionary."""

from skill_mcp_server.search.analysis import is_conversational, plain_words, stem, word_pairs
from skill_mcp_server.search.ranking import REVERSED_SPELLINGS, SPELLINGS, SUMMARY_PHRASES, WORD_WEIGHTS
from skill_mcp_server.search.visible import Visible

# A request with more unknown words is in another language or is pasted data, and each of them takes time.
_MOST_WORDS_TRIED = 20
_SHORTEST_WORD = 4
# A word that no document has may still be right: "horse" is no slip for "house". The more often a kind of slip
# gives another real word, the longer the typed word must be for it to count.
_SHORTEST_WITH_SWAPPED_LETTERS = 4
_SHORTEST_WITH_MISSING_LETTER = 5
_SHORTEST_WITH_DOUBLED_LETTER = 5
_SHORTEST_WITH_STRAY_LETTER = 6
_SHORTEST_WITH_WRONG_LETTER = 7
_SHORTEST_WITH_OTHER_FIRST_LETTER = 8


def find_corrections(spaced: str, visible: Visible) -> dict[str, str]:
    """Returns the word that was probably meant, by each mistyped word of a request."""
    words = plain_words(spaced)
    unknown = [word for word in dict.fromkeys(words) if _may_be_mistyped(word, visible)]
    corrections = {}
    for word in unknown[:_MOST_WORDS_TRIED]:
        position = words.index(word)
        before = words[max(0, position - 1) : position]
        after = words[position + 1 : position + 2]

        candidates = _words_one_slip_away(word, visible)
        # The neighbours are better evidence than the length: "reakt hooks" means "react hooks".
        likely = [each for each in candidates if _holds_known_phrase([*before, each, *after], visible)]
        likely += [each for each in candidates if len(word) >= _shortest_for_slip(word, each)]
        if likely:
            corrections[word] = likely[0]
    return corrections


def corrected(spaced: str, corrections: dict[str, str]) -> str:
    """Returns the words of a request, with the mistyped ones replaced."""
    return " ".join(corrections.get(word, word) for word in plain_words(spaced))


def _may_be_mistyped(word: str, visible: Visible) -> bool:
    if len(word) < _SHORTEST_WORD or not word.isalpha() or is_conversational(word):
        return False
    term = stem(word)
    return not any(visible.has_term(field, term) for field in WORD_WEIGHTS)


def _holds_known_phrase(words: list[str], visible: Visible) -> bool:
    return any(visible.has_term(SUMMARY_PHRASES, pair) for pair in word_pairs(" ".join(words)))


def _words_one_slip_away(typed: str, visible: Visible) -> list[str]:
    """Returns the words that one slip turns into `typed`, the commonest first."""
    # One slip leaves either the first or the last half of a word as it was.
    half = (len(typed) - 1) // 2
    counts = dict(visible.terms_with_prefix(SPELLINGS, typed[:half]))
    for backwards, count in visible.terms_with_prefix(REVERSED_SPELLINGS, typed[::-1][:half]):
        counts[backwards[::-1]] = count
    near = [word for word in counts if _is_one_slip_away(typed, word)]
    return sorted(near, key=lambda word: (-counts[word], word))


def _is_one_slip_away(typed: str, meant: str) -> bool:
    """Says whether one letter is missing, stray or wrong, or two neighbours are swapped."""
    same = _first_difference(typed, meant)
    typed, meant = typed[same:], meant[same:]
    return typed == meant[1:] or typed[1:] in (meant, meant[1:]) or typed == _swapped_at(meant, 0)


def _shortest_for_slip(typed: str, meant: str) -> int:
    """Returns how long a word must be for the slip between these two to count without other evidence."""
    position = _first_difference(typed, meant)
    if typed == _swapped_at(meant, position):
        return _SHORTEST_WITH_SWAPPED_LETTERS
    if position == 0:
        return _SHORTEST_WITH_OTHER_FIRST_LETTER
    if len(typed) < len(meant):
        return _SHORTEST_WITH_MISSING_LETTER
    if len(typed) == len(meant):
        return _SHORTEST_WITH_WRONG_LETTER
    if typed[position] == typed[position - 1]:
        return _SHORTEST_WITH_DOUBLED_LETTER
    return _SHORTEST_WITH_STRAY_LETTER


def _first_difference(typed: str, meant: str) -> int:
    for position, (one, other) in enumerate(zip(typed, meant, strict=False)):
        if one != other:
            return position
    return min(len(typed), len(meant))


def _swapped_at(word: str, position: int) -> str:
    pair = word[position : position + 2]
    return word[:position] + pair[::-1] + word[position + 2 :]
