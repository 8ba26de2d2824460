"""Holds the smallest working skill of each kind, for an author to start from."""

import json

from skill_mcp_server.core.skill import Kind

_YAML_KEYWORDS = ("y", "n", "yes", "no", "on", "off", "true", "false", "null")
_MAIN_FILES: dict[Kind, str] = {
    "instructions": "NAME/SKILL.md",
    "prompt": "NAME.yaml",
    "functions": "NAME/meta.json",
    "workflow": "NAME.yaml",
}
_STARTERS: dict[Kind, dict[str, str]] = {
    "instructions": {
        "NAME/SKILL.md": """\
---
name: NAME
description: Count the words and lines of a text. Use when someone asks how long a text is.
---

1. Run `scripts/count.py`, with the text on its standard input.
2. Tell the user both numbers.
""",
        "NAME/scripts/count.py": """\
import json
import sys

text = sys.stdin.read()
print(json.dumps({"words": len(text.split()), "lines": len(text.splitlines())}))
""",
    },
    "prompt": {
        "NAME.yaml": """\
name: NAME
description: Explain a topic to a given audience. Use when someone asks what something is.
version: "0.1"
parameters:
  topic: {type: string, default: photosynthesis, description: What to explain.}
  audience: {type: string, default: a beginner, description: Who is reading.}
prompt: |
  Explain {{ topic }} to {{ audience }}, with one example.
""",
    },
    "functions": {
        "NAME/meta.json": """\
{
  "name": NAME,
  "description": "Count the words of a text. Use when someone asks how long a text is.",
  "version": "0.1",
  "intent_keywords": [],
  "dependencies": []
}
""",
        "NAME/instruction.md": "Call `count_words` with the text, and tell the user the number.\n",
        "NAME/tools.py": '''\
def count_words(text: str = "") -> int:
    """Count the words of a text.

    Args:
        text: The text to count.
    """
    return len(text.split())
''',
    },
    "workflow": {
        "NAME.yaml": """\
name: NAME
description: Save a note in the workspace and read it back. Use when someone wants a note kept.
version: "0.1"
parameters:
  text: {type: string, default: Hello, description: The note.}
steps:
  - id: save
    uses: write_workspace_file
    with: {path: notes/latest.txt, content: "{{ text }}"}
  - id: read
    if: steps.save.ok
    uses: read_workspace_file
    with: {path: notes/latest.txt}
output: "Saved: {{ steps.read.text }}"
""",
    },
}


def starter(kind: Kind, name: str) -> dict[str, str]:
    """Returns a new skill's files by their path in a source."""
    files = {}
    for path, text in _STARTERS[kind].items():
        written_name = json.dumps(name) if path.endswith(".json") else as_yaml(name)
        files[path.replace("NAME", name)] = text.replace("NAME", written_name)
    return files


def main_file(kind: Kind, name: str) -> str:
    """Returns the path, in a source, of the file that makes a skill of this kind."""
    return _MAIN_FILES[kind].replace("NAME", name)


def as_yaml(name: str) -> str:
    """Returns `name`, in quotes where a reader could take it for a number or a switch."""
    if name[0].isalpha() and name not in _YAML_KEYWORDS:
        return name
    return f'"{name}"'
