"""Tests how arguments are converted and checked, through a skill that shows what it was given."""

import pytest

from tests.support import write

SKILL = """
    name: p
    description: Shows its arguments.
    parameters:
      n: {type: integer, required: true}
      flag: {type: boolean, default: false}
      tags: {type: array, items: {type: string}}
      size: {enum: [small, large]}
      code: {type: string, pattern: "^[A-Z]+$"}
    prompt: "{{ n + 1 }} {{ flag }} {{ tags }} {{ size }}"
"""


@pytest.fixture
async def session(world):
    write(world.skills / "p.yaml", SKILL)
    async with world.serve() as session:
        yield session


async def test_arguments_are_taken_as_models_send_them(session):
    shown = await session.ok("skill_p", n="2", flag="true", tags='["a", 1]', size="Large", code=None)
    assert shown == "3 True ['a', '1'] large"

    shown = await session.ok("load_skill", skill="p", arguments='{"n": 2.0}', offset=None)
    assert shown == "3 False  "


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "n is required"),
        ({"n": True}, "n is true, but must be a whole number"),
        ({"n": "1.5"}, "must be a whole number"),
        ({"n": 1, "tags": "a b"}, "must be a list"),
        ({"n": 1, "size": "huge"}, "must be one of small, large"),
        ({"n": 1, "flagg": True}, 'no argument "flagg". Nearest: flag'),
        ({"n": 1, "code": "abc"}, "code: 'abc' does not match"),
    ],
)
async def test_bad_arguments_are_named_with_what_is_accepted(session, arguments, message):
    text = await session.fails("skill_p", **arguments)
    assert message in text
    assert "It takes: n (integer), flag (boolean, optional)" in text
