import pytest

from skill_mcp_server.core.errors import SettingsError
from skill_mcp_server.permissions.tokens import Tokens, hash_of
from tests.support import write

SECRET = "q7Lw0Zp3xR9tB2mK5vN8cD1f"
OTHER = f"other: {'x' * 20}\n"


def tokens_in(tmp_path, text):
    return Tokens(write(tmp_path / "tokens", text.encode()), "")


@pytest.mark.parametrize(
    "line",
    [
        "ann: {}",
        'ann: "{}"',
        "ann: ‘{}’",
        "ann:{}",
        "ann : {}",
        "ann={}",
        "ann = '{}';",
        'export ann="{}"  # since March',
        "- ann: `{}`",
    ],
)
@pytest.mark.parametrize("token", [SECRET, f"{SECRET}/+=="])
def test_a_named_token_lets_the_same_caller_in_however_it_is_typed(tmp_path, caplog, line, token):
    expected = tokens_in(tmp_path, f"ann: {token}").caller_of(hash_of(token))
    assert expected.name == "ann"
    assert tokens_in(tmp_path, line.format(token)).caller_of(hash_of(token)) == expected
    assert not caplog.text


@pytest.mark.parametrize("line", ["{},", '"{}",', "- {}"])
@pytest.mark.parametrize("token", [SECRET, f"{SECRET}=", f"{SECRET}=="])
def test_punctuation_around_a_token_is_no_part_of_it(tmp_path, line, token):
    assert tokens_in(tmp_path, line.format(token)).caller_of(hash_of(token))


def test_a_json_object_names_its_callers_and_its_braces_are_no_tokens(tmp_path):
    tokens = tokens_in(tmp_path, f'{{\n  "ann": "{SECRET}",\n  "bob": ""\n}}')
    assert tokens.caller_of(hash_of(SECRET)).name == "ann"
    assert [tokens.caller_of(hash_of(text)) for text in ("{", "}", '""')] == [None] * 3


@pytest.mark.parametrize("line", ["ann:", "ann=", "SKILL_MCP_TOKEN=", 'ann=""'])
def test_a_name_whose_token_was_deleted_lets_nobody_in(tmp_path, line):
    tokens = tokens_in(tmp_path, OTHER + line)
    assert [tokens.caller_of(hash_of(text)) for text in (line, "ann", "")] == [None] * 3


@pytest.mark.parametrize("token", [f"{SECRET}=1", f"{SECRET},1", f"{SECRET}:1"])
def test_a_token_with_odd_signs_holds_only_as_a_whole_and_its_line_is_named(tmp_path, caplog, token):
    tokens = tokens_in(tmp_path, OTHER + token)
    assert tokens.caller_of(hash_of(token))
    assert [tokens.caller_of(hash_of(part)) for part in (SECRET, "1")] == [None, None]
    assert "tokens:2: The token is taken as it is written" in caplog.text
    assert SECRET not in caplog.text


def test_a_whole_line_that_is_sent_as_the_token_holds_too(tmp_path):
    assert tokens_in(tmp_path, f"ann={SECRET}").caller_of(hash_of(f"ann={SECRET}"))


@pytest.mark.parametrize("line", [f"ann {SECRET}", f"Bearer {SECRET}", f"{SECRET}, {SECRET}", f"- {SECRET}=1"])
def test_a_line_that_cannot_be_understood_stops_the_start(tmp_path, line):
    with pytest.raises(SettingsError, match="tokens:2 is neither"):
        tokens_in(tmp_path, OTHER + line)


def test_a_token_that_two_names_share_is_reported(tmp_path, caplog):
    assert tokens_in(tmp_path, f"ann: {SECRET}\nbob: {SECRET}").caller_of(hash_of(SECRET)).name == "ann"
    assert "tokens:2 repeats the token of ann" in caplog.text


def test_quotes_that_were_left_in_the_variable_are_no_part_of_the_token():
    assert Tokens(None, f'"{SECRET}"').caller_of(hash_of(SECRET))


@pytest.mark.parametrize("guessed", ["ann={}", 'ann: "{}"', '"{}"'])
@pytest.mark.parametrize("literal", ["{}", "bob: {}"])
def test_a_line_that_says_a_token_plainly_keeps_its_caller(tmp_path, guessed, literal):
    expected = tokens_in(tmp_path, literal.format(SECRET)).caller_of(hash_of(SECRET))
    assert tokens_in(tmp_path, f"{guessed}\n{literal}".format(SECRET, SECRET)).caller_of(hash_of(SECRET)) == expected


@pytest.mark.parametrize("token", ["mysupersecrettoken123=", "MFRGGZDFMZTWQLKNNWXAYZB=", "!@$%^&*()_+!@$%^&*"])
def test_a_token_in_one_case_or_of_signs_alone_holds(tmp_path, token):
    assert tokens_in(tmp_path, token).caller_of(hash_of(token))


def test_a_token_that_looks_like_a_name_is_reported_and_holds_in_quotes(tmp_path, caplog):
    token = "my-long-secret-for-ann="
    assert tokens_in(tmp_path, OTHER + token).caller_of(hash_of(token)) is None
    assert "tokens:2 is read as a name without a token" in caplog.text
    assert tokens_in(tmp_path, f'"{token}"').caller_of(hash_of(token))
