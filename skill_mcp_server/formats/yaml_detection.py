"""Tells a YAML skill from the other YAML files that lie in a source.

The keys alone decide, so that a broken skill is still recognised and other YAML is never parsed.
"""

import difflib
import re

_KEY = re.compile(r"""^([ \t]*+)["']?([\w-]{1,40})["']?[ \t]*+[:：]""", re.MULTILINE)
_JSON_KEY = re.compile(r'"(name|description|prompt|steps)"\s*:')
_HEADER_KEYS = {"name", "description", "version", "author", "parameters", "draft", "context", "tags"}
_BODY_KEYS = ["prompt", "steps", "template", "instructions", "system_prompt", "content", "text", "body"]


def is_yaml_skill(text: str) -> bool:
    keys = _top_level_keys(text)
    other_keys = keys - _HEADER_KEYS
    if "prompt" in keys:
        return bool(keys & {"name", "description", "parameters"}) or other_keys == {"prompt"}
    if "steps" in keys:
        if "description" in keys:
            return True
        # CI systems' files have steps too.
        return "name" in keys and "uses" in text and other_keys <= {"steps", "output"}
    if "name" not in keys or "description" not in keys:
        return False
    # Charts and package manifests have a name and a description too, but also keys of their own.
    return all(difflib.get_close_matches(key, _BODY_KEYS) for key in other_keys)


def _top_level_keys(text: str) -> set[str]:
    if text.lstrip().startswith("{"):
        return set(_JSON_KEY.findall(text))
    keys = set()
    top_indent = None
    for indent, key in _KEY.findall(text):
        if top_indent is None:
            top_indent = indent
        if indent == top_indent:
            keys.add(key.lower())
    return keys
