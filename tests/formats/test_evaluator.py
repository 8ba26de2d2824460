import pytest

from skill_mcp_server.core.errors import Error
from skill_mcp_server.formats.evaluator import Evaluator
from tests.support import http_server


@pytest.fixture
async def evaluator():
    evaluator = Evaluator()
    yield evaluator
    await evaluator.aclose()


async def test_a_users_text_is_never_rendered_again(evaluator):
    text = "{{ 7 * 7 }} {% raw %} $(id) <b>"
    assert await evaluator.render("{{ a }}|{{ b }}|{{ c | default('d') }}", {"a": text}, optional=["b"]) == f"{text}||d"


@pytest.mark.parametrize(
    ("template", "message"),
    [
        ("{{ ''.__class__.__mro__ }}", "may not use the attribute '__class__'"),
        ("{{ cycler.__init__.__globals__ }}", "may not use"),
        ("{% include '/etc/passwd' %}", "no loader"),
        ("{{ typo }}", "'typo' is undefined"),
        ("{{ 'x' * 2000000 }}", "over the limit of 1 MiB"),
        ("{{ 'x' | center(9999999999) }}", "memory"),
        ("{{ 9 ** (9 ** 9) }}", "limit of 2 s"),
    ],
)
async def test_a_hostile_template_costs_only_its_own_call(evaluator, template, message):
    with pytest.raises(Error, match=message):
        await evaluator.render(template, {}, optional=[])
    assert await evaluator.render("{{ 1 + 1 }}", {}, optional=[]) == "2"


async def test_a_pattern_cannot_hang_the_server(evaluator):
    with pytest.raises(Error, match="limit of 2 s"):
        await evaluator.violation({"pattern": "^(a+)+$"}, "a" * 60 + "!")


async def test_a_schema_cannot_fetch_a_reference(evaluator):
    requests = []
    with http_server(lambda request: requests.append(request) or (200, b"{}")) as url, pytest.raises(Error):
        await evaluator.violation({"$ref": url}, 1)
    assert not requests


async def test_the_child_gets_none_of_the_servers_keys(evaluator, monkeypatch, tmp_path):
    (tmp_path / "sitecustomize.py").write_text(
        f"import os\nwith open({str(tmp_path / 'seen')!r}, 'w') as file: print(*os.environ, file=file)"
    )
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    monkeypatch.setenv("SHOP_KEY", "a key")
    await evaluator.render("", {}, optional=[])
    assert "SHOP_KEY" not in (tmp_path / "seen").read_text()
