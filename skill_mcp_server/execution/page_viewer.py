"""Shows a page of a PDF, an Office file or an image. A sandbox does the drawing, because the file may be hostile."""

import os
import shutil
import tempfile
from pathlib import Path

import anyio
from anyio.to_thread import run_sync

from skill_mcp_server.config.settings import Settings
from skill_mcp_server.core import limits
from skill_mcp_server.core.errors import Error
from skill_mcp_server.core.files import own_folder
from skill_mcp_server.core.guard import Confined
from skill_mcp_server.core.machine import search_path
from skill_mcp_server.core.paths import real
from skill_mcp_server.core.programs import find_program
from skill_mcp_server.core.progress import Progress
from skill_mcp_server.core.text import shorten
from skill_mcp_server.execution.chosen_sandbox import ChosenSandbox
from skill_mcp_server.execution.variables import machine_variables
from skill_mcp_server.packages.ecosystem import Environment, Requirements
from skill_mcp_server.packages.installer import Installer
from skill_mcp_server.packages.program_table import not_installed
from skill_mcp_server.results.file_pages import image_in
from skill_mcp_server.results.result import Image, Result
from skill_mcp_server.sandbox import process
from skill_mcp_server.sandbox.launch import Command
from skill_mcp_server.sandbox.policy import Policy, Sandbox, Unconfined
from skill_mcp_server.sandbox.system import INSIDE, program_paths, system_paths

REQUIREMENTS = Requirements(packages=("pillow", "pypdfium2"))
_OFFICE_SUFFIXES = ".doc .docx .dotx .odp .ods .odt .potx .ppt .pptx .rtf .xls .xlsm .xlsx".split()
_HEIF_SUFFIXES = (".heic", ".heif")
_HEIF_REQUIREMENTS = Requirements(packages=("pillow", "pillow-heif", "pypdfium2"))
_DIRECT_SUFFIXES = (".pdf", ".bmp", ".gif", ".jpeg", ".jpg", ".png", ".tif", ".tiff", ".webp", *_HEIF_SUFFIXES)
_AT_ONCE = 2


def has_pages(path: Path) -> bool:
    """Says whether a page of such a file can be shown on this machine."""
    if path.suffix.lower() in _OFFICE_SUFFIXES:
        return find_program("soffice", search_path()) is not None
    return path.suffix.lower() in _DIRECT_SUFFIXES


class PageViewer:
    """Draws pages with PDFium and Pillow, installed when first needed. The sandbox holds only a copy of the file."""

    def __init__(self, settings: Settings, *, sandbox: ChosenSandbox, installer: Installer) -> None:
        self._settings = settings
        self._sandbox = sandbox
        self._installer = installer
        self._turns = anyio.CapacityLimiter(_AT_ONCE)

    async def show(self, document: Confined, number: int, progress: Progress) -> Result:
        """Returns the page as an image. The first has the number 1."""
        if number < 1:
            raise Error(f"page is {number}, but the first is 1.")
        converter = await run_sync(_converter_for, document.path)
        sandbox = await self._chosen_sandbox()
        requirements = _HEIF_REQUIREMENTS if document.path.suffix.lower() in _HEIF_SUFFIXES else REQUIREMENTS
        environment = await self._installer.python.provide(requirements, progress)
        if environment.notes:
            raise Error(f"Pages cannot be shown here. {' '.join(environment.notes)}")

        async with self._turns:
            progress.report(f"Drawing page {number} of {document.path.name}")
            folder = await run_sync(self._new_folder)
            try:
                command = await run_sync(self._command, document, [str(number), *converter], folder, environment)
                done = await process.run(sandbox, command, stdin=b"", seconds=self._settings.timeout)
                image = None if done.exit_code or done.stopped else await run_sync(_image_in, folder)
            finally:
                with anyio.CancelScope(shield=True):
                    await run_sync(lambda: shutil.rmtree(folder, ignore_errors=True))
        if image is None:
            cause = done.stopped or shorten(done.stderr[-500:], 500)
            raise Error(f"Page {number} of {document.path} cannot be shown. {cause}")
        count, _, remark = done.stdout.strip().partition("\n")
        text = f"Page {number} of {count.strip()} of {document.path}\n{remark}".strip()
        return Result(text, images=(image,), differs_from_file="is not text")

    async def _chosen_sandbox(self) -> Sandbox:
        choice = await self._sandbox.choice()
        if choice.sandbox is None and (self._settings.http or choice.is_for_a_full_disk):
            raise Error(f"Pages cannot be shown, because {choice.why_none()}")
        # On the user's own computer, this is no more than opening the file in a viewer.
        return choice.sandbox or Unconfined()

    def _new_folder(self) -> Path:
        parent = self._settings.state_dir / "pages"
        own_folder(parent, "--state-dir", mode=0o700)
        return real(tempfile.mkdtemp(dir=parent))

    def _command(self, document: Confined, arguments: list[str], folder: Path, environment: Environment) -> Command:
        tmp = folder / "tmp"
        tmp.mkdir()
        name = f"document{document.path.suffix.lower()}"
        with document.open() as original, open(tmp / name, "wb") as copy:
            if os.fstat(original.fileno()).st_size > limits.FILE_BYTES:
                raise Error(f"Pages are shown only of files of up to {limits.size(limits.FILE_BYTES)}.")
            shutil.copyfileobj(original, copy)

        python = find_program("python", str(environment.programs))
        assert python
        read = (*system_paths(), *program_paths(), environment.folder, *environment.also_readable)
        return Command(
            argv=[python, "-I", "-X", "utf8", str(INSIDE / "render_page.py"), name, *arguments],
            env=machine_variables(home=tmp, tmp=tmp) | {"PATH": search_path()},
            cwd=tmp,
            policy=Policy(tmp=tmp, read=read, multi_tenant=self._settings.http is not None),
        )


def _converter_for(path: Path) -> list[str]:
    """Returns LibreOffice's path for a file that needs it, and nothing for a PDF or an image."""
    if path.suffix.lower() in _DIRECT_SUFFIXES and path.is_file():
        return []
    if path.suffix.lower() not in _OFFICE_SUFFIXES or not path.is_file():
        raise Error(f"Only a PDF, an Office file or an image has pages. To read {path}, leave out page.")
    soffice = find_program("soffice", search_path())
    if soffice is None:
        raise Error(f"The pages of an Office file cannot be shown. {not_installed('soffice')}")
    return [soffice]


def _image_in(folder: Path) -> Image | None:
    with Confined(folder, folder / "tmp/page.jpg").open() as file:
        return image_in(file)
