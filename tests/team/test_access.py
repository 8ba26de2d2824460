import json
import sys

import anyio
import httpx2
import pytest
from mcp.shared.exceptions import MCPError
from mcp_types import PromptReference, ToolListChangedNotification

from skill_mcp_server.config.config_file import AccessTable
from skill_mcp_server.console.routes import PAGES
from skill_mcp_server.permissions.access import Access, Rules
from skill_mcp_server.permissions.caller import Caller
from tests.http_support import bearer, connect
from tests.support import PATIENCE, REPOSITORY, write
from tests.team.conftest import ACCESS, console, token_of

pytestmark = pytest.mark.anyio

MODERN = {
    "io.modelcontextprotocol/protocolVersion": "2026-07-28",
    "io.modelcontextprotocol/clientCapabilities": {},
    "io.modelcontextprotocol/clientInfo": {"name": "test", "version": "1"},
}


def caller(*names):
    return Caller(id="c", name="c", known_as=frozenset(names))


def ask(url, name, method, /, **params):
    """Returns the whole text of the answer to one request."""
    headers = bearer(token_of(name)) | {"mcp-protocol-version": "2026-07-28", "mcp-method": method}
    if named := params.get("name") or params.get("uri"):
        headers["mcp-name"] = named
    message = {"jsonrpc": "2.0", "id": 1, "method": method, "params": {**params, "_meta": MODERN}}
    return httpx2.post(f"{url}/mcp", json=message, headers=headers, timeout=PATIENCE).text


@pytest.mark.parametrize("budget", ["all", "1"])
async def test_no_route_or_method_shows_a_trace_of_a_skill_that_the_caller_lacks(world, serve, api, budget):
    """Everything of the hidden skills holds the word "salaries", and no request does."""
    hidden = {"description": "Works out the salaries of staff.", "body": "The salaries are secret."}
    world.skill("salaries/hr-pay", {"table.md": "salaries", "a.sh": "echo salaries"}, **hidden)
    world.skill("open/inner", {"salaries.sh": "echo salaries"}, name="hr-salaries", **hidden)
    write(world.skills / "hr-broken/SKILL.md", "---\nname: [salaries")
    write(
        world.skills / "hr-form.yaml", "description: About salaries.\nprompt: x\nparameters:\n  a: {enum: [salaries]}"
    )
    write(world.skills / "flow.yaml", "description: Loads another skill.\nsteps:\n- {id: a, uses: skill_hr-pay}")
    cited = world.skills / "salaries/hr-pay"
    (world.skill("open", {"a.sh": 'cat "$SKILL_DIR"/*/* "$SKILL_DIR"/link/*'}) / "link").symlink_to(cited)
    upstream = {
        "command": sys.executable,
        "env": {"NOTES": str(world.root / "notes")},
        "args": [str(REPOSITORY / "tests/upstream/sample_server.py"), "stdio", "modern"],
    }
    write(
        world.root / "up.json", json.dumps({"mcpServers": {"payroll": upstream, "payroll_salaries": {"command": "no"}}})
    )
    flags = ["--upstream", "up.json", "--allow-code", "--feedback", "--model", "m", "--max-tools", budget]
    url = serve(*flags).url

    calls = [
        *(
            ("search_skills", {"query": query})
            for query in ("", "staff", "salarise", "hr-pay", "hr-broken", "query_database")
        ),
        ("search_skills", {"category": "salary"}),
        *(("load_skill", {"skill": name}) for name in ("hr-pay", "hr", "x:hr-pay", "hr-broken", "hr-form", "open")),
        *(("read_skill_file", {"skill": "open", "path": path}) for path in (".", "inner", "link/table.md", "salary")),
        ("read_skill_file", {"skill": "hr-pay", "path": "table.md"}),
        *(("run_skill_script", {"skill": name, "script": "a.sh"}) for name in ("hr-pay", "open")),
        ("run_skill_code", {"skill": "open", "language": "bash", "code": 'cat "$SKILL_DIR"/inner/*'}),
        ("run_workflow", {"skill": "flow"}),
        ("delegate_skill", {"skill": "hr-pay", "task": "x"}),
        ("report_skill_outcome", {"skill": "hr-pay", "outcome": "worked"}),
        ("call_mcp_tool", {"tool": "query_database"}),
        *((name, {}) for name in ("skill_hr-pay", "skill_hr", "hr-pay", "query_database", "mcp_pay")),
    ]
    requests = [("tools/call", {"name": name, "arguments": arguments}) for name, arguments in calls]
    lists = (
        "server/discover",
        "tools/list",
        "prompts/list",
        "resources/list",
        "resources/templates/list",
        "skills/list",
    )
    requests += [(method, {}) for method in lists]
    requests += [("prompts/get", {"name": "hr-pay"})]
    for uri in ("skill://hr-pay/SKILL.md", "skill://open/inner/SKILL.md", "skill://open/link/table.md"):
        requests += [("resources/read", {"uri": uri}), ("skills/get", {"uri": uri})]
    requests += [("resources/directory/read", {"uri": "skill://open"})]
    completion = {"ref": {"type": "ref/prompt", "name": "hr-form"}, "argument": {"name": "a", "value": ""}}
    requests += [("completion/complete", completion)]

    def traces(name):
        answers = [
            (each, ask(url, name, each[0], **each[1]))
            for each in requests
            if "delegate_skill" not in str(each) or name == "second"
        ]
        with console(url, name) as client:
            for method, path, _page, _is_for_admins in PAGES:
                for skill in ("hr-pay", "open"):
                    query = {"path": "link/table.md", "q": "staff"} if "skills" in path else {}
                    response = client.request(method, path.format(id=skill), params=query)
                    assert response.status_code < 500
                    assert str(world.root) not in response.text
                    answers.append(((method, path), response.text))
        return [(each, text) for each, text in answers if "salaries" in text or "mcp_payroll" in text]

    assert traces("second") == []
    assert len(traces("first")) > 25
    assert not api.requests
    for way in ("legacy", "sse"):
        async with connect(url, way, token_of("second")) as session:
            assert "open" in session.client.instructions
            assert "salaries" not in session.client.instructions + str(await session.tools())
            with pytest.raises(MCPError, match="No tool"):
                await session.call("mcp_payroll_query_database")
            assert not (
                await session.client.complete(PromptReference(name="hr-form"), completion["argument"])
            ).completion.values


@pytest.mark.parametrize("granted", [".", "hr-pay/data"])
async def test_a_granted_folder_does_not_open_a_hidden_skill(world, serve, sandbox, granted):
    secret = world.skill("hr-pay", {"data/a.txt": "salaries"}) / "data/a.txt"
    world.skill("open")
    url = serve("--allow-read", world.skills / granted, "--allow-code", "--sandbox", sandbox).url
    async with connect(url, token=token_of("second")) as session:
        if granted == ".":
            assert "hr-pay" not in await session.ok("read_workspace_file", path=str(world.skills))
        assert "There is no file" in await session.fails("read_workspace_file", path=str(secret))
        assert "salaries" not in await session.failing_shell("open", f"cat {secret}")


async def test_a_rule_holds_for_a_skill_that_lost_its_id_to_a_namesake(world, serve):
    world.skill("archive/hr-pay", name="hr-pay", body="Old.")
    world.skill("people/hr-pay", name="hr-pay", body="New.")
    url = serve().url
    async with connect(url, token=token_of("first")) as session:
        assert "New." in await session.ok("load_skill", skill="people-hr-pay")
    async with connect(url, token=token_of("second")) as session:
        await session.fails("load_skill", skill="people-hr-pay")
        assert "hr-pay" not in await session.ok("search_skills", query="pay")


async def test_an_edit_holds_at_once_and_hosts_are_told(world, serve):
    world.skill("hr-pay")
    changed = anyio.Event()

    async def note(message):
        if isinstance(message, ToolListChangedNotification):
            changed.set()

    server = serve()
    async with connect(server.url, "legacy", token_of("second"), message_handler=note) as session:
        await session.fails("load_skill", skill="hr-pay")
        write(world.settings().config, ACCESS.replace('"hr-*"', '"hr-pya"'))
        await session.ok("load_skill", skill="hr-pay")
        with anyio.fail_after(PATIENCE):
            await changed.wait()
    server.kill()
    server.reader.join(PATIENCE)
    assert ["hr-pya" in line for line in server.log if "matches no skill" in line] == [True]


@pytest.mark.parametrize(
    "broken",
    [
        "",
        "version = 1",
        ACCESS[:60],
        ACCESS.replace("[access]", "[acess]"),
        ACCESS.replace("only", "ony"),
        "[access]\nonly = ['hr']",
    ],
)
def test_a_broken_edit_keeps_the_last_good_rules(tmp_path, broken):
    access = Access(write(tmp_path / "config.toml", ACCESS))
    write(tmp_path / "config.toml", broken)
    assert access.rules.denied_to(caller("second")) == ("hr-*", "mcp_payroll_*")
    assert access.rules.is_admin(caller("admin"))


def test_every_rule_that_matches_has_to_admit_the_caller():
    table = AccessTable(groups={"staff": ("hr",)}, only={"*": ("staff",), "hr-*": ("One@Example.com",)})
    assert Rules(table).denied_to(caller("/hr")) == ("hr-*",)
    assert Rules(table).denied_to(caller("hr", "one@example.com")) == ()
    assert not Rules(table).is_admin(caller("staff"))
    assert not Rules(AccessTable(admins=("ross@example.com",))).is_admin(caller("roß@example.com"))


def test_an_empty_table_drops_all_rules(tmp_path):
    access = Access(write(tmp_path / "config.toml", ACCESS))
    write(tmp_path / "config.toml", "[access]")
    assert access.rules.denied_to(caller("second")) == ()
