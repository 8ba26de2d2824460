"""The manual is true: its examples run, its links lead somewhere, and its reference matches the code."""

import os
import re
import shlex
import sys

import pytest

from tests.support import REPOSITORY, write

PAGES = sorted([*REPOSITORY.glob("*.md"), *REPOSITORY.glob("docs/*.md")])
BLOCK = re.compile(r'^```(\w+)(?: title="(.*)")?\n((?s:.*?))^```$', re.MULTILINE)


@pytest.mark.slow
@pytest.mark.parametrize(
    "page", [page for page in PAGES if "```console" in page.read_text()], ids=lambda page: page.name
)
def test_the_examples_run(world, page):
    """A block with a title is a file. In a console block, the lines shown must be among those printed."""
    for language, title, text in BLOCK.findall(page.read_text()):
        if title:
            write(world.root / os.path.expanduser(title), text.replace("/path/to/python", sys.executable))
        for example in re.split(r"(?m)^\$ skill-mcp-server ", text)[1:] if language == "console" else ():
            command, *shown = example.replace("\\\n", "").strip().split("\n")
            done = world.run(*shlex.split(command, comments=True), status=int(command.endswith("# fails")))
            for line in shown:
                assert line.removesuffix("…") in done.stdout + done.stderr


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text())
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def test_the_reference_is_current(world):
    page = REPOSITORY / "docs/reference.md"
    generated = world.run(REPOSITORY / "scripts/reference.py", command=sys.executable).stdout
    if os.environ.get("UPDATE_SNAPSHOTS"):
        page.write_text(generated)
    assert page.read_text() == generated
