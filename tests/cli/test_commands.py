import json
import sys

import pytest

from skill_mcp_server.config.settings import default_config
from tests.fake_api import says
from tests.support import COMMAND, EXAMPLES, write


def test_list_shows_skills_and_problems_as_text_and_json(world):
    main = world.skill("docs/pdf", description="Fills forms.", header="version: 1.10") / "SKILL.md"
    broken = write(world.skills / "broken/SKILL.md", "")
    assert f"{broken}:1: error: The file is empty. Write" in world.run("list", world.skills).stdout
    listed = json.loads(world.run("list", "--skills", world.skills, "--json").stdout)
    described = {"id": "pdf", "name": "pdf", "description": "Fills forms.", "kind": "instructions"}
    assert listed["skills"] == [described | {"category": "docs", "version": "1.10", "path": str(main)}]
    assert [list(problem) for problem in listed["problems"]] == [["path", "line", "level", "message"]]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["serve", "missing"], "missing does not exist"),
        (["list", "https://me:pw@example.invalid/a.git"], "write git+https://example.invalid/a.git"),
        (["serve", "--max-tools", "many"], '--max-tools is "many", but must be a whole number, or all'),
        (["serve", "--config", "missing.toml"], "missing.toml does not exist"),
        (["grant", "nothing", "--net"], 'No skill "nothing"'),
        (["grant", "write-poem", "--env", "KEY=value"], "only the variable's name"),
    ],
)
def test_a_bad_start_is_one_clear_line(world, arguments, message):
    done = world.run(*arguments, status=2)
    assert (done.stdout, done.stderr.count("\n")) == ("", 1)
    assert message in done.stderr


def test_call_takes_text_and_json_and_exits_by_the_outcome(world):
    assert "about a=b." in world.run("call", "load_skill", "skill=write-poem", 'arguments:={"topic": "a=b"}').stdout
    assert json.loads(world.run("call", "skill_write-poem", "--json", status=1).stdout)["isError"] is True
    assert "Nearest: load_skill" in world.run("call", "load_skil", status=1).stderr
    assert "is not JSON" in world.run("call", "load_skill", "skill:=x", status=2).stderr


def test_help_does_not_import_the_sdk(world):
    done = world.run("-X", "importtime", "-m", "skill_mcp_server", "--help", command=sys.executable)
    assert "serve" in done.stdout
    assert " mcp\n" not in done.stderr


def test_a_server_starts_without_the_libraries_that_it_may_never_need(world):
    modules = "cli.serve", "app", "console.listener", "protocol.stdio"
    code = "".join(f"import skill_mcp_server.{name}\n" for name in modules) + "import sys; print(*sys.modules)"
    imported = set(world.run("-c", code, command=sys.executable).stdout.split())
    assert "mcp" in imported
    assert not imported & {"anthropic", "filelock", "jinja2", "rattler", "sqlalchemy", "tantivy", "tomlkit", "yaml"}


def test_grant_keeps_the_rest_of_the_file_and_revokes_one_right(world):
    world.skill("a")
    write(default_config(), "# mine\ntimeout = 5  # short\n")
    world.run("grant", "A", "--net", "--read", world.home, "--read", world.skills, "--skills", world.skills)
    assert f"a holds: net; read {world.skills}." in world.run("grant", "a", "--revoke", "--read", world.home).stdout
    assert default_config().read_text().startswith("# mine\ntimeout = 5  # short\n")
    namesake = world.skill("other/a")
    assert "a holds: code." in world.run("grant", "a", "--code", "--skills", namesake).stdout


def test_doctor_says_what_is_broken_and_how_to_mend_it(world):
    assert "sandbox" in world.run("doctor").stdout
    blocked = write(world.root / "file", "") / "work"
    checks = json.loads(world.run("doctor", "--json", "--workspace", blocked, status=1).stdout)["checks"]
    assert [each["message"] for each in checks if each["level"] == "error"] == [
        f"{blocked} cannot be written. Choose another with --workspace."
    ]


def findings(world, *flags, status):
    problems = json.loads(world.run("check", world.skills, "--json", *flags, status=status).stdout)["problems"]
    return {
        (each["path"].removeprefix(f"{world.skills}/"), each["line"], each["level"]): each["message"]
        for each in problems
    }


def test_check_gives_each_finding_a_place_and_a_fix(world):
    essay = " ".join(f"word{number}" for number in range(300))
    world.skill("weak", description="Helps.")
    world.skill(
        "cites",
        {"references/guide.md": ""},
        body="[ok](references/guide.md)\nRead `references/gide.md`.\n```\n[x](example.md)\n```",
    )
    world.skill("long", body="line\n" * 600)
    world.skill("one", body=essay)
    world.skill("two", body=essay + " and a little more")
    world.skill("z/one", body="A namesake.")
    write(
        world.skills / "p.yaml",
        "name: p\ndescription: Writes about a topic at length.\nparameters: {topic: {requierd: true}}\nprompt: |\n  {% set a = 1 %}{{ a }}\n  {{ topc }}",
    )
    write(world.skills / "broken/SKILL.md", "")
    expected = {
        ("weak/SKILL.md", 3, "warning"): "Say what it does",
        ("cites/SKILL.md", 8, "warning"): "Nearest: references/guide.md",
        ("long/SKILL.md", 7, "warning"): "600 lines",
        ("two/SKILL.md", 1, "warning"): "nearly the same",
        ("z/one/SKILL.md", 1, "warning"): "served as z-one",
        ("p.yaml", 3, "warning"): "Write `required`",
        ("p.yaml", 6, "error"): "Nearest: topic",
        ("broken/SKILL.md", 1, "error"): "empty",
    }
    found = findings(world, status=1)
    assert found.keys() == expected.keys()
    assert all(text in found[place] for place, text in expected.items())
    assert "library/p.yaml:6: error: The template uses" in world.run("check", world.skills, status=1).stdout


def test_strict_applies_the_specification(world):
    world.skill("folder", name="Other--Name", description="x" * 1025, header="version: 1\nmetadata: {tags: [a]}")
    assert findings(world, status=0) == {}
    assert sorted(line for _, line, _ in findings(world, "--strict", status=1)) == [2, 3, 4, 5]
    assert "0 errors, 0 warnings" in world.run("check", EXAMPLES, "--strict").stdout


def test_search_prints_what_the_tool_finds(world):
    world.skill("office/pdf", description="Merges documents.")
    found = json.loads(
        world.run("search", "merge", "this", "--category", "office", "--skills", world.skills, "--json").stdout
    )
    assert found == {"hits": [{"id": "pdf", "description": "Merges documents."}]}
    assert "No category" in world.run("search", "x", "--category", "none", status=1).stderr


def test_search_as_json_names_a_corrected_word_on_stderr(world):
    world.skill("pdf", description="Merges documents.")
    done = world.run("search", "documnets", "--skills", world.skills, "--json")
    assert [hit["id"] for hit in json.loads(done.stdout)["hits"]] == ["pdf"]
    assert 'Read "documnets" as "documents".' in done.stderr


def test_doctor_tries_the_model_and_the_upstreams(world, api, monkeypatch):
    api.script = [says("Yes.")]
    servers = {
        "own": {"command": COMMAND, "args": ["serve", "--read-only", "--max-tools", "0"]},
        "gone": {"command": "no-such-program"},
    }
    flags = ("--model", "m", "--upstream", write(world.root / "u.json", json.dumps({"mcpServers": servers})))
    text = world.run("doctor", *flags, status=1).stdout
    assert [
        part for part in ("m answered", "own: 3 tools", "gone: no-such-program was not found") if part not in text
    ] == []
    monkeypatch.setenv("ANTHROPIC_API_KEY", "a-wrong-key")
    text = world.run("doctor", "--model", "m", status=1).stdout
    assert ("rejected the key" in text, "a-wrong-key" in text) == (True, False)
