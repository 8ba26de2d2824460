import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from jsonschema import Draft202012Validator

from skill_mcp_server.router.arguments import describe
from skill_mcp_server.router.schema_profiles import PROFILES, adapted
from skill_mcp_server.upstream.schema_repair import repaired


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ({"type": "int"}, {"type": "integer"}),
        ({"type": ["STRING", None]}, {"type": ["string", "null"]}),
        ({"type": "any", "description": "Kept."}, {"description": "Kept."}),
        ("string", {"type": "string"}),
        (None, {}),
        ({"minimum": 0, "exclusiveMinimum": True}, {"exclusiveMinimum": 0}),
        ({"items": [{"type": "string"}]}, {"prefixItems": [{"type": "string"}]}),
        ({"$ref": "#/$defs/missing"}, {}),
        ({"$ref": "https://example.invalid/schema"}, {}),
        ({"pattern": r"^\p{L}+$"}, {}),
        ({"maximum": float("inf"), "enum": [], "description": None}, {}),
        ({"oneOf": [{"type": "any"}, {"type": "null"}]}, {"anyOf": [{}, {"type": "null"}]}),
        ({"not": {"type": "any"}}, {}),
        ({"properties": {"b": {"required": True}}}, {"properties": {"b": {}}, "required": ["b"]}),
    ],
)
def test_a_fault_is_repaired_where_it_is_and_named(written, meant):
    schema, places = repaired({"type": "object", "properties": {"a": written, "good": {"minLength": 1}}})
    assert schema == {"type": "object", "properties": {"a": meant, "good": {"minLength": 1}}}
    assert places
    assert all(place.startswith("properties.a") for place in places)


def test_a_valid_schema_is_left_alone():
    schema = {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "$id": "https://example.invalid/tool",
        "type": "object",
        "definitions": {"id": {"type": "string", "pattern": "^a"}},
        "properties": {"type": {"$ref": "#/definitions/id"}, "tree": {"$ref": "#"}, "n": {"default": {"type": "int"}}},
        "required": ["type"],
        "additionalProperties": False,
    }
    assert repaired(schema) == (schema, [])


KEYWORDS = st.sampled_from(
    """type properties required items enum anyOf oneOf allOf not $ref $defs $id $schema pattern patternProperties
    minimum exclusiveMinimum description additionalProperties dependencies prefixItems const a""".split()
)
LEAVES = st.sampled_from(
    [None, True, False, 1, float("nan"), "", "a", "(", "array", "#", "#/$defs/a", "#/items/0", "#a"]
)
VALUES = st.recursive(LEAVES, lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYWORDS, inner, max_size=3))


@settings(max_examples=300)
@given(st.dictionaries(KEYWORDS, VALUES, max_size=4))
def test_whatever_comes_in_a_valid_schema_goes_out(written):
    schema = repaired(written).schema
    describe(schema)
    for published in (schema, *(adapted(schema, profile) for profile in PROFILES)):
        Draft202012Validator.check_schema(json.loads(json.dumps(published)))
        assert published["type"] == "object"
