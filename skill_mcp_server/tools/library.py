"""Defines `add_skills` and `save_skill`. They only make proposals, which a person decides."""

import os
from dataclasses import dataclass, replace
from pathlib import Path

from anyio.to_thread import run_sync

from skill_mcp_server.core.errors import Error
from skill_mcp_server.core.guard import Confined, confine
from skill_mcp_server.core.paths import inside, real
from skill_mcp_server.core.text import quote
from skill_mcp_server.management.library.advice import result_for
from skill_mcp_server.management.library.context import LibraryContext
from skill_mcp_server.permissions.protected_paths import ProtectedPaths
from skill_mcp_server.results.result import Result
from skill_mcp_server.router.call import Call, Effect, Tool
from skill_mcp_server.router.schemas import field, takes
from skill_mcp_server.sources.spellings import Address, path_of, read_address, with_names
from skill_mcp_server.state.proposals import Proposal


@dataclass(frozen=True, kw_only=True)
class LibraryTools:
    """Lets a model propose new and corrected skills."""

    context: LibraryContext
    protected_paths: ProtectedPaths

    def tools(self) -> list[Tool]:
        return [
            Tool(
                name="add_skills",
                description="Add skills that the user names to their library. They are asked first.",
                schema=takes(
                    {"source": field("string", "owner/repo, a URL, a path, or a README's install line.")},
                    skills=field("array", "Skills or plugins to take. Default: all.", items={"type": "string"}),
                ),
                handler=lambda call: run_sync(self._add, call, abandon_on_cancel=True),
                effect=Effect.FETCHES,
                slow=True,
            ),
            Tool(
                name="save_skill",
                description="Keep a skill that you wrote in the workspace, or correct one. The user is asked first.",
                schema=takes(
                    {"path": field("string", "A folder with a SKILL.md, or the corrected file or files.")},
                    skill=field("string", "The skill to correct. Its other files stay."),
                ),
                handler=lambda call: run_sync(self._save, call),
                effect=Effect.CHANGES_FILES,
                slow=True,
            ),
        ]

    def _add(self, call: Call) -> Result:
        # Importing these takes 30 ms, and most sessions add nothing.
        from skill_mcp_server.management.library.adding import models_address  # noqa: PLC0415
        from skill_mcp_server.management.library.deciding import fetch  # noqa: PLC0415

        _refuse_if_nested(call)
        proposal = models_address(self.context, self._address(call), call.caller)
        if proposal.stage == "agreed":
            proposal = fetch(self.context, proposal, call.progress)
        return self._result(call, proposal)

    def _save(self, call: Call) -> Result:
        # Importing this takes 30 ms, and most sessions save nothing.
        from skill_mcp_server.management.library.saving import propose_save  # noqa: PLC0415

        _refuse_if_nested(call)
        written = self._in_workspace(call, call.arguments["path"])
        skill = None
        if name := call.arguments.get("skill"):  # A model may also correct a skill that only a person can start.
            skill = call.snapshot.lookup(name) or call.skill()
        proposal = propose_save(self.context, written, skill=skill, snapshot=call.snapshot, caller=call.caller)
        return self._result(call, proposal)

    def _result(self, call: Call, proposal: Proposal) -> Result:
        link = None
        if call.face.asks and proposal.is_waiting:
            link = call.face.console_link(f"proposals/{proposal.id}")
            call.face.proposed(proposal)
        elif proposal.stage == "denied":
            link = call.face.console_link("library")
        return result_for(proposal, settings=self.context.settings, link=link)

    def _address(self, call: Call) -> Address:
        workspace = call.workspace.ensure()
        address = read_address(call.arguments["source"], base=workspace)
        address = with_names(address, call.arguments.get("skills", []))
        if address.kind == "path":
            if call.caller.remote:
                self._in_workspace(call, address.location)
            return replace(address, location=str(real(address.location)))
        if address.is_on_this_disk:
            # git must never be run on a repository that code can write.
            path = real(path_of(address.location))
            if inside(path, workspace):
                raise Error("For a repository in the workspace, give the path of its folder.")
        return address

    def _in_workspace(self, call: Call, given: str) -> Confined:
        root = call.workspace.ensure()
        target = confine(root / os.path.expanduser(given), [root])
        if target is None:
            raise Error(f"{quote(given)} is outside the workspace. Write the files there, with write_workspace_file.")
        if not target.path.exists():
            raise Error(f"The workspace has no file or folder {quote(given)}. Write it with write_workspace_file.")
        if self.protected_paths.hides(target.path, root=root) or self._holds_hidden_files(target.path):
            raise Error(f"{quote(given)} may hold secrets or the server's own settings, and is never opened.")
        return target

    def _holds_hidden_files(self, folder: Path) -> bool:
        return any(inside(hidden, folder) and os.path.exists(hidden) for hidden in self.protected_paths.hidden)


def _refuse_if_nested(call: Call) -> None:
    if call.chain:
        raise Error("A workflow or a delegated skill cannot change the library.")
