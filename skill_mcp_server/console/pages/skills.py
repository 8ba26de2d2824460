"""Lists and searches the skills, and shows one with its text, its files and what it asks for."""

from functools import partial

from starlette.responses import Response

from skill_mcp_server.catalog.skill_files import SkillFiles
from skill_mcp_server.catalog.snapshot import Snapshot
from skill_mcp_server.console.markdown import rendered
from skill_mcp_server.console.previews import as_download, preview_of
from skill_mcp_server.console.visit import Visit
from skill_mcp_server.core.errors import Error
from skill_mcp_server.core.guard import Confined
from skill_mcp_server.core.names import loosely
from skill_mcp_server.core.paths import inside
from skill_mcp_server.core.skill import Problem, Skill
from skill_mcp_server.core.text import quote
from skill_mcp_server.execution.hints import Hints, hints_of_skill
from skill_mcp_server.execution.prerequisites import declared_rights, likely_rights
from skill_mcp_server.packages.program_table import missing_programs
from skill_mcp_server.packages.skill_code import SkillCode
from skill_mcp_server.tools.searching import hidden_in, name_in

_PAGE_LENGTH = 48
_MOST_PROBLEMS = 500
_MOST_FILES = 300


def show_all(visit: Visit) -> Response:
    snapshot = visit.snapshot
    query = visit.parameter("q").strip()
    found = _search(visit, query) if query else [skill for skill in snapshot.skills.values() if not skill.sample]
    given = visit.parameter("start")
    start = int(given) if given.isdecimal() and len(given) < 9 else 0
    return visit.show(
        "skills",
        query=query,
        skills=found[start : start + _PAGE_LENGTH],
        total=len(found),
        start=start,
        page_length=_PAGE_LENGTH,
        problem_count=len(_to_mend(snapshot)) if visit.is_admin else 0,
        sources=visit.app.catalog.sources,
    )


def show_problems(visit: Visit) -> Response:
    problems = sorted(_to_mend(visit.snapshot), key=lambda problem: problem.level != "error")
    return visit.show("problems", problems=problems[:_MOST_PROBLEMS], total=len(problems))


def show_one(visit: Visit) -> Response:
    skill, snapshot = _skill(visit), visit.snapshot
    body = visit.app.catalog.content(skill).body
    names, hints = [], Hints()
    if skill.folder:
        names = SkillFiles(skill, body, snapshot).names
        hints = hints_of_skill(SkillCode.of(skill.folder, hidden=snapshot.hidden_inside([skill.folder])), body)
    programs = sorted({*hints.programs, *skill.meta.programs})
    file_url = partial(visit.url, f"skills/{skill.id}/file")
    return visit.show(
        "skill",
        skill=skill,
        text=rendered(body, link_to_file=lambda path: file_url(path=path)) if skill.folder else None,
        body=body,
        files=names[:_MOST_FILES],
        file_count=len(names),
        file_url=file_url,
        wanted=likely_rights(skill, hints),
        declared=declared_rights(skill),
        uses_network=hints.network,
        grant=visit.app.grants.of(skill),
        programs=programs,
        missing_programs=missing_programs(programs),
        problems=[problem for problem in snapshot.problems if inside(problem.path, skill.folder or skill.path)],
    )


def show_file(visit: Visit) -> Response:
    skill, target = _skill(visit), _file(visit)
    if target.path.is_dir():
        return show_one(visit)
    return visit.show(
        "file",
        section="skills",
        trail=[("Skills", visit.url("skills")), (skill.id, visit.url(f"skills/{skill.id}"))],
        preview=preview_of(target, mask=visit.app.grants.mask),
        download_url=visit.url(f"skills/{skill.id}/download", path=visit.parameter("path")),
    )


def download(visit: Visit) -> Response:
    return as_download(_file(visit), visit.request)


def _to_mend(snapshot: Snapshot) -> list[Problem]:
    return [problem for problem in snapshot.problems if problem.level != "note"]


def _search(visit: Visit, query: str) -> list[Skill]:
    """A match of the name comes first. That also finds the skills that only a user can start, which have no index."""
    skills = visit.snapshot.skills
    ids = [skill_id for skill_id in skills if loosely(query) in loosely(skill_id)]
    hits = visit.app.index.search(query, categories=[], limit=_PAGE_LENGTH, is_hidden=hidden_in(visit.snapshot))
    ids += map(name_in, hits.keys)
    return [skills[skill_id] for skill_id in dict.fromkeys(ids) if skill_id in skills]


def _skill(visit: Visit) -> Skill:
    skill = visit.snapshot.skills.get(visit.parameter("id"))
    if skill is None:
        raise Error(f"No skill called {quote(visit.parameter('id'))} is served here.")
    return skill


def _file(visit: Visit) -> Confined:
    skill = _skill(visit)
    files = SkillFiles(skill, visit.app.catalog.content(skill).body, visit.snapshot)
    return files.locate(visit.parameter("path"))
