"""What `check` finds beyond the problems of reading: things that work, but badly."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from difflib import get_close_matches
from zlib import crc32

from skill_mcp_server.catalog.catalog import read_document
from skill_mcp_server.catalog.skill_files import SkillFiles
from skill_mcp_server.catalog.snapshot import Snapshot
from skill_mcp_server.core.errors import Error
from skill_mcp_server.core.names import loosely, suggestion
from skill_mcp_server.core.skill import Problem, Skill
from skill_mcp_server.core.text import quote
from skill_mcp_server.formats import specification
from skill_mcp_server.formats.citations import cited_files
from skill_mcp_server.formats.document import Document
from skill_mcp_server.formats.header import normalize
from skill_mcp_server.formats.template_syntax import free_variables

_WEAK_DESCRIPTION_BYTES = 25
_PLACEHOLDER = re.compile(r"(todo|tbd|fixme|lorem ipsum|replace with|description (goes )?here)\W", re.IGNORECASE)
_PARAMETER_KEYS = ["type", "required", "default", "description", "enum", "items"]
_SKETCH_SIZE = 64
_NEAR_DUPLICATE = 0.8
# A passage that this many skills share is boilerplate, and comparing all of them would take quadratic time.
_BOILERPLATE = 30


def check(snapshot: Snapshot, *, strict: bool) -> list[Problem]:
    problems = list(snapshot.problems)
    if strict:  # The specification has no room for what the reader had to forgive.
        problems = [each._replace(level="error") if each.level == "warning" else each for each in problems]
    sketches: dict[str, frozenset[int]] = {}
    for skill in snapshot.skills.values():
        try:
            document = read_document(skill)
        except Error as error:
            problems.append(Problem(skill.path, 1, "error", str(error), "Run the check again."))
            continue
        problems += _weak_description(skill, document)
        problems += _missing_files(skill, document, snapshot) if skill.folder else _misspelt_keys(skill, document)
        if skill.meta.kind == "prompt":
            problems += _undeclared(skill, document)
        if skill.meta.kind == "instructions":
            problems += specification.advice(skill.path, document)
            problems += specification.violations(skill.path, document) if strict else ()
        sketches[skill.path] = _sketch(document.content.body)
    return sorted({*problems, *_near_duplicates(sketches)})


def _weak_description(skill: Skill, document: Document) -> Iterator[Problem]:
    text, fields = skill.meta.description, normalize(document.fields)
    weak = len(text.encode()) < _WEAK_DESCRIPTION_BYTES or loosely(text) == loosely(skill.meta.name)
    if fields.get("description") and (weak or _PLACEHOLDER.match(text.lstrip("[") + " ")):
        message = f"The description {quote(text)} is too weak for a model to choose the skill by."
        fix = "Say what it does and when to use it."
        yield Problem(skill.path, fields.line_of("description"), "warning", message, fix)


def _missing_files(skill: Skill, document: Document, snapshot: Snapshot) -> Iterator[Problem]:
    files = SkillFiles(skill, document.content.body, snapshot)
    place = skill.path if skill.meta.kind == "instructions" else str(files.folder / "instruction.md")
    first_lines = {citation.path: citation.line for citation in reversed(list(cited_files(document.content.body)))}
    for path, line in first_lines.items():
        try:
            files.locate(path)
        except Error:
            message = f"The cited file {quote(path)} does not exist, or cannot be served."
            fix = f"Add it, or correct the path.{suggestion(path, files.names)}"
            yield Problem(place, document.body_line + line - 1, "warning", message, fix)


def _misspelt_keys(skill: Skill, document: Document) -> Iterator[Problem]:
    for name, spec in skill.parameters.get("properties", {}).items():
        for key in spec.keys() - {*_PARAMETER_KEYS, "title", "examples"}:
            if meant := get_close_matches(key, _PARAMETER_KEYS, n=1, cutoff=0.8):
                message = f"The parameter {quote(name)} has the key {quote(key)}, which means nothing."
                line = normalize(document.fields).line_of("parameters")
                yield Problem(skill.path, line, "warning", message, f"Write `{meant[0]}`.")


def _undeclared(skill: Skill, document: Document) -> Iterator[Problem]:
    declared = skill.parameters.get("properties", {})
    for name, line in free_variables(document.content.body).items():
        if name not in declared:
            message = f"The template uses {quote(name)}, which no parameter declares."
            fix = f"Add it to `parameters`.{suggestion(name, declared)}"
            yield Problem(skill.path, document.body_line + line - 1, "error", message, fix)


def _sketch(body: str) -> frozenset[int]:
    """A sample of the text's three-word runs that two similar texts mostly share."""
    words = re.findall(r"[a-z0-9]+|[^\W\da-z_]", body.lower())
    runs = {crc32(" ".join(run).encode()) for run in zip(words, words[1:], words[2:], strict=False)}
    return frozenset(sorted(runs)[:_SKETCH_SIZE] if len(runs) >= 10 else ())


def _near_duplicates(sketches: dict[str, frozenset[int]]) -> Iterator[Problem]:
    holders: dict[int, list[str]] = defaultdict(list)
    for path, sketch in sketches.items():
        shared = Counter(other for run in sketch for other in holders[run])
        for other, common in shared.most_common(1):
            if common >= _NEAR_DUPLICATE * max(len(sketch), len(sketches[other])):
                message = f"The text is nearly the same as that of {other}."
                yield Problem(path, 1, "warning", message, "Merge the two, or make clear when each applies.")
        for run in sketch:
            if len(holders[run]) < _BOILERPLATE:
                holders[run].append(path)
