"""Proposes to serve what a model has written in the workspace, as a new skill or as a correction of one."""

import os
from dataclasses import replace
from pathlib import Path, PurePosixPath

from skill_mcp_server.catalog.checks import check
from skill_mcp_server.catalog.naming import plain_id
from skill_mcp_server.catalog.single_scan import scan_once
from skill_mcp_server.catalog.snapshot import Snapshot
from skill_mcp_server.core.errors import Error
from skill_mcp_server.core.guard import Confined
from skill_mcp_server.core.paths import inside
from skill_mcp_server.core.skill import Skill
from skill_mcp_server.core.text import quote
from skill_mcp_server.formats.reader import YAML_SUFFIXES, skill_files
from skill_mcp_server.library.contents import Files, content_hash, copy_file, differing, hashes_of, name_from
from skill_mcp_server.library.in_place import check_replaceable
from skill_mcp_server.library.lock import Entry
from skill_mcp_server.library.store import reviewed_copy
from skill_mcp_server.management.library.context import LibraryContext
from skill_mcp_server.management.library.facts import document_in, main_files
from skill_mcp_server.management.library.gathering import Gathered, Gatherer, gather_skill
from skill_mcp_server.management.library.staging import Staging
from skill_mcp_server.permissions.caller import Caller
from skill_mcp_server.sources.archives import ARCHIVE_SUFFIXES
from skill_mcp_server.sources.fetched import new_folder_in, open_file
from skill_mcp_server.sources.fetching import digest_of_file
from skill_mcp_server.sources.git import FULL_COMMIT_ID
from skill_mcp_server.sources.places import examples_folder
from skill_mcp_server.sources.remarks import in_words
from skill_mcp_server.state.proposals import Change, Proposal

_MOST_PROBLEMS = 30


def propose_save(
    context: LibraryContext, written: Confined, *, skill: Skill | None, snapshot: Snapshot, caller: Caller
) -> Proposal:
    """Stages the files at `written`. Raises an error with the problems that the model has to mend first."""
    context.check_room_for(caller)
    proposal = Proposal(
        kind="save",
        stage="ready",
        library=str(context.library.folder),
        caller_id=caller.id,
        caller_name=caller.name,
        session=context.session,
    )
    try:
        saver = _Saver(context, proposal, snapshot)
        change = saver.correction(written, skill) if skill else saver.new_skill(written)
        if change is None:
            return replace(proposal, stage="done", outcome="The skill is already served with exactly these files.")
        return _kept(context, replace(proposal, changes=(change,)), caller)
    finally:
        if context.proposals.find(proposal.id) is None:
            context.proposals.drop(proposal)


def _kept(context: LibraryContext, proposal: Proposal, caller: Caller) -> Proposal:
    """Returns the earlier proposal of the same files, if there is one. A newer version replaces one that waits."""
    [change] = proposal.changes
    with context.proposals.locked():
        for earlier in context.proposals_of(caller):
            if earlier.kind != "save" or [each.name for each in earlier.changes] != [change.name]:
                continue
            is_same = _content_of(earlier.changes[0]) == _content_of(change)
            if is_same and earlier.is_waiting:
                return context.proposals.put(replace(earlier, session=context.session))
            if is_same and earlier.stage == "denied" and earlier.session == context.session:
                return earlier
            if earlier.is_waiting:
                context.proposals.drop(earlier)
        return context.proposals.put(proposal)


def _content_of(change: Change) -> object:
    return change.entry.hash if change.entry else None, change.before, change.replaced


class _Saver:
    """Stages the one change of a proposal. Its methods return None if those very files are served already."""

    def __init__(self, context: LibraryContext, proposal: Proposal, snapshot: Snapshot) -> None:
        self._context = context
        self._snapshot = snapshot
        context.proposals.make_folder(proposal)
        self._folder = context.proposals.files_of(proposal)
        self._staging = Staging(self._folder)
        self._scratch = self._folder / ".written"

    def new_skill(self, written: Confined) -> Change | None:
        is_in_own_folder = written.path.parent != written.root
        if written.path.is_file() and skill_files([written.path.name]) and is_in_own_folder:
            written = Confined(written.root, written.path.parent)
        files, remarks = self._copy_of(written)
        if written.path.is_file() and written.path.suffix.lower() == ".md":
            files = {"SKILL.md": files[written.path.name]}
        if not main_files(files):
            inner = [name for name in files if skill_files([PurePosixPath(name).name])]
            advice = f"Give the folder of {quote(inner[0])}." if inner else "To correct a skill, also give `skill`."
            raise Error(f"{quote(written.path.name)} holds no SKILL.md. {advice}")

        document = document_in(files, name=written.path.stem)
        name = plain_id(document.meta.name if document else "", written.path.stem)
        entry = self._staging.copy(name, Gathered(files))
        remarks += self._checked(entry)
        if served := self._snapshot.skills.get(name):
            if hashes_of(gather_skill(served, self._snapshot).files) == entry.files:
                return None
            raise Error(f"There is a skill {name} already. To change it, give skill={name}. Or choose another name.")
        library = self._context.library
        # A caller must not learn of a skill that they do not have, so then only `decide` refuses the name.
        if self._snapshot.allows(name) and (name in library.entries() or library.has_folder(name)):
            raise Error(f"The name {name} is taken. Choose another.")
        return self._staging.described(Change(name=name, action="save", entry=entry, remarks=tuple(remarks)), before={})

    def correction(self, written: Confined, skill: Skill) -> Change | None:
        library = self._context.library
        name = skill.id
        pinned = None
        if inside(skill.path, library.folder):
            pinned = library.entries().get(name_from(library.folder, skill.path).partition("/")[0])
        if pinned:
            name, current = pinned.name, Gathered(library.files_of(pinned.name, pinned), pinned.inner)
        else:
            current = gather_skill(skill, self._snapshot)
        hashes = hashes_of(current.files)
        files, remarks = self._copy_of(written)
        if written.path.is_file() and not written.path.name.lower().endswith(ARCHIVE_SUFFIXES):
            files = {_name_to_replace(written, current.files): files[written.path.name]}
        if skill.folder is None and files.keys() != current.files.keys():
            raise Error(f"{name} is the single file {quote(Path(skill.path).name)}. Give one file of that name.")
        if not (changed := [each for each in differing(hashes, hashes_of(files)) if each in files]):
            return None
        _check_name_stays(skill, before=current.files, after=current.files | files)

        change = Change(name=name, action="correct")
        like = pinned
        if pinned:
            change = replace(change, before=content_hash(hashes))
        elif self._is_users_own(skill):
            folder = Path(skill.path).parent
            for each in changed:
                check_replaceable(folder, each)
            change = replace(change, in_place=str(folder), replaced={each: hashes.get(each) for each in changed})
        elif library.has_folder(name):
            raise Error(f"The library has another skill called {name}, so the corrected copy has no place there.")
        else:
            like = self._entry_for_copy(skill, hashes)
            remarks.append("The original stays as it is. A corrected copy in the library is served in its place.")
        entry = self._staging.copy(name, Gathered(current.files | files, current.inner), like=like)
        change = replace(change, entry=entry, remarks=(*remarks, *self._checked(entry)))
        return self._staging.described(change, before=current.files)

    def _copy_of(self, written: Confined) -> tuple[Files, list[str]]:
        """Copies the files before anything reads them, because code may be changing the workspace."""
        path = written.path
        folder = path if path.is_dir() else path.parent
        gatherer = Gatherer(folder, root=folder)
        gatherer.add(path)
        files, _inner, remarks = gatherer.result()
        if not files:
            raise Error(" ".join([f"{quote(path.name)} holds no file that can be saved.", *remarks]))
        for name, file in files.items():
            copy_file(Confined(written.root, file.path), self._scratch / name)
            files[name] = Confined(self._scratch, self._scratch / name)
        if path.is_file() and path.name.lower().endswith(ARCHIVE_SUFFIXES):
            return self._unpacked(self._scratch / path.name)
        return files, list(remarks)

    def _unpacked(self, archive: Path) -> tuple[Files, list[str]]:
        folder = new_folder_in(self._scratch) / "unpacked"
        passed_over = open_file(archive, folder, name=archive.name)
        tops = list(folder.iterdir())
        top = tops[0] if len(tops) == 1 and tops[0].is_dir() else folder
        gatherer = Gatherer(top, root=folder)
        gatherer.add(top)
        return gatherer.files, [*in_words(passed_over), *gatherer.result().remarks]

    def _checked(self, entry: Entry) -> list[str]:
        """Returns the warnings of `check`, or raises its errors."""
        folder = self._folder / entry.folder
        snapshot = scan_once(folder, root=self._folder / entry.name, scratch=new_folder_in(self._scratch))
        problems = check(snapshot, strict=False)
        is_skill = any(Path(skill.path).parent == folder for skill in snapshot.skills.values())
        problems = [problem for problem in problems if problem.level != "note" or not is_skill]
        lines = [str(problem._replace(path=name_from(folder, problem.path))) for problem in problems[:_MOST_PROBLEMS]]
        if not is_skill or any(problem.level == "error" for problem in problems):
            lines = lines or ["It holds no skill that can be served."]
            raise Error("\n".join(["Nothing was saved. Mend this, and call save_skill again:", *lines]))
        return lines

    def _is_users_own(self, skill: Skill) -> bool:
        """Says whether the skill lies in a plain folder that can be changed."""
        is_unpacked = not inside(skill.path, skill.origin)
        is_installed = inside(skill.path, examples_folder())
        return not is_unpacked and not is_installed and os.access(Path(skill.path).parent, os.W_OK)

    def _entry_for_copy(self, skill: Skill, hashes: dict[str, str]) -> Entry:
        """Returns an entry that pins the skill as it is served now, and has its origin."""
        source, path, commit, digest = skill.origin, "", "", content_hash(hashes)
        if skill.origin.startswith("git+"):
            source, _, path = skill.origin.partition("#")
            commit = self._served_commit(skill)
        elif file := next((each for each in (Path(source), *Path(source).parents) if each.is_file()), None):
            if file.name.lower().endswith(YAML_SUFFIXES):
                file = file.parent
            else:
                digest = digest_of_file(file)
            source, path = str(file), skill.origin.removeprefix(str(file))
        return Entry(
            source=source,
            path=path.replace(os.sep, "/").strip("/"),
            commit=commit,
            digest="" if commit else digest,
            category=skill.category,
            replaces=True,
            folder=skill.id,
            hash=content_hash(hashes),
            files=hashes,
        )

    def _served_commit(self, skill: Skill) -> str:
        """Returns the commit of a git source's skill: the approved one under review, or else its checkout's."""
        state_dir = self._context.settings.state_dir
        if inside(skill.path, state_dir):
            for entry in reviewed_copy(state_dir, skill.source.location).entries().values():
                if entry.origin == skill.origin and entry.commit:
                    return entry.commit
        return next(filter(FULL_COMMIT_ID.fullmatch, Path(skill.path).parts), "")


def _name_to_replace(written: Confined, files: Files) -> str:
    """Returns the skill's file whose path ends most like that of the one that was written, or else a new name."""
    parts = written.path.relative_to(written.root).parts
    own = [name for name in files if not name.startswith("../")]
    for start in range(len(parts)):
        ending = "/".join(parts[start:])
        alike = [name for name in own if name.lower() == ending.lower()]
        alike = alike or [name for name in own if name.endswith(f"/{ending}")]
        if len(alike) > 1:
            raise Error(f"The skill has {' and '.join(alike)}. Give a folder in which the file has its whole path.")
        if alike:
            return alike[0]

    # A new file keeps its folder, such as `scripts`, if the skill has one of that name.
    folder, file_name = PurePosixPath(*parts).parent.name, parts[-1]
    if any(name.startswith(f"{folder}/") for name in own):
        return f"{folder}/{file_name}"
    return file_name


def _check_name_stays(skill: Skill, *, before: Files, after: Files) -> None:
    old, new = document_in(before, name=skill.id), document_in(after, name=skill.id)
    if old and new and plain_id(old.meta.name, skill.id) != plain_id(new.meta.name, skill.id):
        raise Error(f"That would rename {skill.id}. Keep its name, or leave out `skill` to save it as a new one.")
