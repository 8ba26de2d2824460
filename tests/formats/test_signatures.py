import pytest

from skill_mcp_server.formats.signatures import public_functions


@pytest.mark.parametrize(
    ("annotation", "schema"),
    [
        ("str", {"type": "string"}),
        ("'list[int]'", {"type": "array", "items": {"type": "integer"}}),
        ("tuple[float, ...]", {"type": "array", "items": {"type": "number"}}),
        ("t.Optional[bool]", {"type": "boolean"}),
        ("int | str | None", {"anyOf": [{"type": "integer"}, {"type": "string"}]}),
        ("Union[str, int, float, bool, list]", {}),
        ("Mode", {"type": "string", "enum": ["a", "b"]}),
        ("Annotated[int, 'How many']", {"type": "integer", "description": "How many"}),
        ("dict[str, Any]", {"type": "object"}),
        ("pd.DataFrame", {}),
    ],
)
def test_an_annotation_becomes_a_schema(annotation, schema):
    code = f"Mode = Literal['a', 'b']\ndef f(x: {annotation}): ..."
    assert public_functions(code)["f"].schema["properties"] == {"x": schema}


@pytest.mark.parametrize(
    "parameters",
    [
        "Args:\n        a: The first.",
        "Parameters\n    ----------\n    a : int\n        The first.",
        ":param a: The first.",
    ],
)
def test_each_docstring_style_describes_the_parameters(parameters):
    function = public_functions(f'async def f(a: int, *, b="x"):\n    """Adds.\n\n    {parameters}\n    """')["f"]
    assert function.description == "Adds."
    assert function.schema["properties"] == {
        "a": {"type": "integer", "description": "The first."},
        "b": {"type": "string", "default": "x"},
    }
    assert function.schema["required"] == ["a"]


def test_only_public_functions_are_offered_and_nothing_is_run():
    assert list(public_functions("raise SystemExit\nfrom os import remove\ndef _a(): ...\ndef b(): ...")) == ["b"]
    assert list(public_functions("__all__ = ['c']\ndef b(): ...\ndef c(): ...")) == ["c"]


@pytest.mark.parametrize(
    "annotation", ["None | int | str", "int | None | str", "int | str | None", "Optional[int] | str"]
)
def test_a_parameter_that_allows_none_anywhere_in_its_union_may_be_left_out(annotation):
    code = f"def f(a: {annotation}, b: int | str | list[int | None]): ..."
    assert public_functions(code)["f"].schema["required"] == ["b"]
