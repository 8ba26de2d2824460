import json
import re

import pytest
from mcp_types import ElicitResult

from tests.support import commit, skill_text, write


class Remote:
    """A git repository of skills, which its author can change."""

    def __init__(self, folder):
        self.folder = folder
        self.url = folder.as_uri()

    def push(self, files):
        for name, content in files.items():
            write(self.folder / name, json.dumps(content) if isinstance(content, dict) else content)
        return commit(self.folder)


class Person:
    """Answers forms, and remembers what they said."""

    def __init__(self, *decisions, meanwhile=lambda: None):
        self.decisions = list(decisions)
        self.messages = []
        self.choices = []
        self._meanwhile = meanwhile

    async def __call__(self, context, params):
        self.messages.append(params.message)
        self.choices.append(params.requested_schema["properties"]["decision"]["description"])
        self._meanwhile()
        return ElicitResult(action="accept", content={"decision": self.decisions.pop(0)})


def proposal_in(text):
    return re.search(r"proposal:[0-9a-f]{16}", text)[0]


def lock_of(library):
    return json.loads((library / "skills.lock.json").read_text())["skills"]


def visible_files(library):
    files = (path for path in library.rglob("*") if path.is_file() and ".history" not in path.parts)
    return {path.relative_to(library).as_posix(): path.read_bytes() for path in files}


@pytest.fixture
def library(world):
    return world.home / "skill-library"


@pytest.fixture
def remote(world):
    remote = Remote(world.root / "remote")
    remote.push(
        {
            "LICENSE": "MIT License\n\nPermission is granted.",
            "skills/alpha/SKILL.md": skill_text("alpha", body="one\n\ntwo\n\nthree\n\nfour"),
            "skills/alpha/run.sh": "echo first",
            "skills/beta/SKILL.md": skill_text("beta"),
        }
    )
    return remote
