"""Tests that a schema which is adapted to a provider fits that provider, and is never stricter than before."""

import json
from itertools import product

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from jsonschema import Draft202012Validator

from skill_mcp_server.router.schema_profiles import PROFILES, adapted, wrapped

UNION = {
    "$defs": {"id": {"type": "string", "format": "uuid"}},
    "oneOf": [
        {"properties": {"action": {"const": "get"}, "id": {"$ref": "#/$defs/id"}}, "required": ["action", "id"]},
        {
            "properties": {"action": {"enum": ["list"]}, "tags": {"type": "array", "maxItems": 3}},
            "required": ["action"],
        },
    ],
}


def test_a_top_level_union_is_flattened_with_its_references_inlined():
    schema = adapted(UNION, "anthropic")
    assert schema["properties"] == {
        "action": {"enum": ["get", "list"]},
        "id": {"type": "string", "format": "uuid"},
        "tags": {"type": "array", "maxItems": 3, "items": {}},
    }
    assert schema["type"] == "object"
    assert schema["required"] == ["action"]
    assert schema.keys().isdisjoint({"oneOf", "anyOf", "$defs"})


def test_what_a_provider_rejects_moves_into_the_description():
    assert adapted(UNION, "xai")["properties"]["tags"]["description"] == "(maxItems: 3)"
    assert adapted(UNION, "gemini")["properties"]["id"] == {"type": "string", "description": '(format: "uuid")'}
    optional_list = {"properties": {"a": {"type": ["array", "null"], "items": {"type": "string"}}}}
    assert adapted(optional_list, "gemini")["properties"]["a"] == {
        "anyOf": [{"type": "array", "items": {"type": "string"}}, {"type": "null"}]
    }
    named_like_a_keyword = {"properties": {"minLength": {"type": "integer"}}}
    assert "minLength" in adapted(named_like_a_keyword, "xai")["properties"]


def test_each_provider_gets_its_own_wrapping():
    shapes = {profile: list(wrapped("a", "b", {}, profile)) for profile in PROFILES}
    assert shapes["anthropic"] == ["name", "description", "input_schema"]
    assert shapes["gemini"] == ["name", "description", "parameters"]
    assert shapes["openai"] == shapes["xai"] == ["type", "function"]


def test_recursive_and_explosive_references_end():
    levels = {}
    for level in range(40):
        next_level = {"$ref": f"#/$defs/d{(level + 1) % 40}"}
        levels[f"d{level}"] = {"properties": {"a": next_level, "b": next_level}}
    text = json.dumps(adapted({"$defs": levels, "$ref": "#/$defs/d0"}, "openai"))
    assert "$ref" not in text
    assert len(text) < 100_000


VALUES = [None, True, 0, 1, 2.5, "", "a", "abc", [], [1], ["a", "a"], {}, {"a": 1}, {"a": "a", "b": None}]
LEAVES = st.sampled_from(
    [
        {"type": "string"},
        {"type": "integer"},
        {"type": "number"},
        {"type": "null"},
        {"type": "array"},
        {"type": "object"},
        {"type": "boolean"},
        {"type": ["string", "null"]},
        {"const": "a"},
        {"const": 1},
        {"enum": ["a", "abc"]},
        {"enum": [1, "a"]},
        {"minLength": 1},
        {"maxItems": 1},
        {"exclusiveMinimum": 0},
        {"$ref": "#/$defs/tree"},
        {"prefixItems": [{"type": "integer"}], "items": False},
        {"uniqueItems": True},
        {"patternProperties": {"^a": {}}, "additionalProperties": False},
    ]
)


def objects(inner, *, names):
    properties = st.fixed_dictionaries(dict.fromkeys(names, inner))
    optional = {"required": st.lists(st.sampled_from(["a", "b"]), unique=True), "additionalProperties": st.booleans()}
    return st.fixed_dictionaries({"properties": properties}, optional=optional)


def under_one_of(keywords, values):
    return st.builds(lambda keyword, value: {keyword: value}, st.sampled_from(keywords), values)


def combined(inner):
    return under_one_of(["anyOf", "oneOf", "allOf"], st.lists(inner, min_size=1, max_size=3))


def nested(inner):
    return objects(inner, names=["a"]) | combined(inner) | under_one_of(["items", "not"], inner)


def sample_arguments():
    samples = [{}]
    for name, value in product(["a", "b"], VALUES):
        samples.append({name: value})
    for a, b in product(VALUES[::2], VALUES[1::2]):
        samples.append({"a": a, "b": b})
    return samples


SCHEMAS = st.recursive(LEAVES, nested, max_leaves=4)
# A flattened union gives each property its declared type, so the branches here declare the same names.
TOP_OBJECTS = objects(SCHEMAS, names=["a", "b"])
TOPS = TOP_OBJECTS | combined(TOP_OBJECTS)


@pytest.mark.parametrize("profile", PROFILES)
@settings(max_examples=150)
@given(top=TOPS)
def test_valid_arguments_stay_valid(profile, top):
    schema = top | {"$defs": {"tree": {"type": "object", "properties": {"a": {"$ref": "#/$defs/tree"}}}}}
    published = adapted(schema, profile)
    Draft202012Validator.check_schema(published)
    before = Draft202012Validator(schema)
    after = Draft202012Validator(published)
    for arguments in sample_arguments():
        if before.is_valid(arguments):
            assert after.is_valid(arguments)
