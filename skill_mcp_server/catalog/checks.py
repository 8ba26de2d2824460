"""Finds what the `check` command reports beyond the problems of reading: things that work, but badly."""

from collections.abc import Iterator
from difflib import get_close_matches

from skill_mcp_server.catalog.catalog import read_document
from skill_mcp_server.catalog.near_duplicates import Sketch, near_duplicates, sketch_of
from skill_mcp_server.catalog.skill_files import SkillFiles
from skill_mcp_server.catalog.snapshot import Snapshot
from skill_mcp_server.catalog.unsupported import unsupported_features
from skill_mcp_server.core.errors import Error
from skill_mcp_server.core.names import loosely, suggestion
from skill_mcp_server.core.skill import Problem, Skill
from skill_mcp_server.core.text import quote
from skill_mcp_server.formats import specification
from skill_mcp_server.formats.citations import cited_files
from skill_mcp_server.formats.document import Document
from skill_mcp_server.formats.header import is_placeholder, normalize
from skill_mcp_server.formats.template_syntax import free_variables

_WEAK_DESCRIPTION_BYTES = 25
_SUGGESTED_PARAMETER_KEYS = ["type", "required", "default", "description", "enum", "items"]
_KNOWN_PARAMETER_KEYS = {*_SUGGESTED_PARAMETER_KEYS, "title", "examples"}


def check(snapshot: Snapshot, *, strict: bool) -> list[Problem]:
    """Returns all problems, sorted by path. With `strict`, skills must also follow the specification to the letter."""
    problems: set[Problem] = set()
    for problem in snapshot.problems:
        if strict and problem.level == "warning":
            # The specification has no room for what the reader had to forgive.
            problem = problem._replace(level="error")
        problems.add(problem)

    sketches: dict[str, Sketch] = {}
    for skill in snapshot.skills.values():
        if skill.sample:
            continue
        try:
            document = read_document(skill)
        except Error as error:
            problems.add(Problem(skill.path, line=1, level="error", message=str(error), fix="Run the check again."))
            continue
        problems.update(_check_skill(skill, document, snapshot, strict=strict))
        sketches[skill.path] = sketch_of(document.content.body)
    problems.update(near_duplicates(sketches))
    return sorted(problems)


def _check_skill(skill: Skill, document: Document, snapshot: Snapshot, *, strict: bool) -> Iterator[Problem]:
    yield from _weak_description(skill, document)
    if skill.folder:
        yield from _missing_files(skill, document, snapshot)
    else:
        yield from _misspelt_parameter_keys(skill, document)
    if skill.meta.kind == "prompt":
        yield from _undeclared_variables(skill, document)
    if skill.meta.kind == "instructions":
        plugin_root = SkillFiles(skill, document.content.body, snapshot).plugin_root
        yield from unsupported_features(skill, document, plugin_root=plugin_root)
        yield from specification.advice(skill.path, document)
        if strict:
            yield from specification.violations(skill.path, document)


def _weak_description(skill: Skill, document: Document) -> Iterator[Problem]:
    fields = normalize(document.fields)
    if not fields.get("description"):
        return
    description = skill.meta.description
    is_short = len(description.encode()) < _WEAK_DESCRIPTION_BYTES
    repeats_the_name = loosely(description) == loosely(skill.meta.name)
    if is_short or repeats_the_name or is_placeholder(description):
        message = f"The description {quote(description)} is too weak for a model to choose the skill by."
        fix = "Say what it does and when to use it."
        yield Problem(skill.path, line=fields.line_of("description"), level="warning", message=message, fix=fix)


def _missing_files(skill: Skill, document: Document, snapshot: Snapshot) -> Iterator[Problem]:
    files = SkillFiles(skill, document.content.body, snapshot)
    if skill.meta.kind == "instructions":
        citing_file = skill.path
    else:
        citing_file = str(files.folder / "instruction.md")

    first_lines: dict[str, int] = {}
    for citation in cited_files(document.content.body):
        first_lines.setdefault(citation.path, citation.line)
    for path, line in first_lines.items():
        try:
            files.locate(path)
        except Error:
            message = f"The cited file {quote(path)} does not exist, or cannot be served."
            fix = f"Add it, or correct the path.{suggestion(path, files.names)}"
            yield Problem(citing_file, line=_line_in_file(document, line), level="warning", message=message, fix=fix)


def _misspelt_parameter_keys(skill: Skill, document: Document) -> Iterator[Problem]:
    for name, schema in skill.parameters.get("properties", {}).items():
        for key in schema.keys() - _KNOWN_PARAMETER_KEYS:
            for meant in get_close_matches(key, _SUGGESTED_PARAMETER_KEYS, n=1, cutoff=0.8):
                message = f"The parameter {quote(name)} has the key {quote(key)}, which means nothing."
                line = normalize(document.fields).line_of("parameters")
                yield Problem(skill.path, line=line, level="warning", message=message, fix=f"Write `{meant}`.")


def _undeclared_variables(skill: Skill, document: Document) -> Iterator[Problem]:
    declared = skill.parameters.get("properties", {})
    for name, line in free_variables(document.content.body).items():
        if name not in declared:
            message = f"The template uses {quote(name)}, which no parameter declares."
            fix = f"Add it to `parameters`.{suggestion(name, declared)}"
            yield Problem(skill.path, line=_line_in_file(document, line), level="error", message=message, fix=fix)


def _line_in_file(document: Document, line_in_body: int) -> int:
    return document.body_line + line_in_body - 1
