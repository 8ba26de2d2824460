"""Finds skills whose texts are nearly the same, by comparing a small sample of each."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from zlib import crc32

from skill_mcp_server.core.skill import Problem

Sketch = frozenset[int]

# A run of Latin letters and digits, or one letter of a script that may have no spaces.
_WORD = re.compile(r"[a-z0-9]+|[^\W\da-z_]")
_SKETCH_SIZE = 64
_FEWEST_TRIGRAMS = 10
_NEAR_DUPLICATE_SHARE = 0.8
# A passage that this many skills share is boilerplate, and comparing all of them would take quadratic time.
_BOILERPLATE_SKILLS = 30


def sketch_of(body: str) -> Sketch:
    """Returns the smallest hashes of the text's three-word runs, a sample that two similar texts mostly share."""
    words = _WORD.findall(body.lower())
    trigrams = zip(words, words[1:], words[2:], strict=False)
    hashes = {crc32(" ".join(trigram).encode()) for trigram in trigrams}
    if len(hashes) < _FEWEST_TRIGRAMS:
        return frozenset()
    return frozenset(sorted(hashes)[:_SKETCH_SIZE])


def near_duplicates(sketches: dict[str, Sketch]) -> Iterator[Problem]:
    """Yields a warning for each path whose sketch is nearly that of an earlier one."""
    paths_by_hash: dict[int, list[str]] = defaultdict(list)
    for path, sketch in sketches.items():
        # An earlier path is listed here once for each hash that it shares.
        overlaps: list[str] = []
        for trigram_hash in sketch:
            earlier_paths = paths_by_hash[trigram_hash]
            overlaps += earlier_paths
            if len(earlier_paths) < _BOILERPLATE_SKILLS:
                earlier_paths.append(path)
        if not overlaps:
            continue

        [(closest, shared)] = Counter(overlaps).most_common(1)
        larger_size = max(len(sketch), len(sketches[closest]))
        if shared >= _NEAR_DUPLICATE_SHARE * larger_size:
            message = f"The text is nearly the same as that of {closest}."
            fix = "Merge the two, or make clear when each applies."
            yield Problem(path, line=1, level="warning", message=message, fix=fix)
