"""Tests how a denial is put to the user: as a form in both generations of the protocol, or as a link."""

import re
import shlex
import time

import mcp_types as types
import pytest

from skill_mcp_server.config.config_file import read_secrets
from skill_mcp_server.core import limits
from skill_mcp_server.core.errors import Error
from skill_mcp_server.management.deciding import decide
from skill_mcp_server.permissions.rights import Host, ModelCode, ReadFolder, Unsandboxed, Variable
from skill_mcp_server.sandbox import selection
from skill_mcp_server.sandbox.policy import Unconfined
from skill_mcp_server.state.records import Records
from tests.support import http_server, write

FETCH = """
    import sys, urllib.request
    print("x", file=open("runs", "a"))
    for url in sys.argv[1:]:
        print(urllib.request.urlopen(url).read().decode())
"""
both_generations = pytest.mark.parametrize("mode", ["auto", "legacy"])


class Person:
    """Answers forms as they are told to, and remembers them."""

    def __init__(self, *answers):
        self.answers = list(answers)
        self.forms = []

    async def __call__(self, context, form):
        self.forms.append(form)
        answer = self.answers.pop(0)
        if answer in ("cancel", "decline"):
            return types.ElicitResult(action=answer)
        return types.ElicitResult(action="accept", content={"decision": answer})


@pytest.fixture
def site(world):
    world.skill("a", {"a.py": FETCH})
    with http_server(lambda request: (200, b"the page")) as url:
        yield url


def fetching(*urls):
    return {"skill": "a", "script": "a.py", "args": list(urls)}


def runs(world):
    path = world.workspace / "runs"
    return len(path.read_text().split()) if path.exists() else 0


def waiting(session):
    return [request for request in session.app.records.requests.all() if request.is_waiting]


@both_generations
async def test_always_is_saved_and_nothing_runs_twice(world, site, mode):
    person = Person("always")
    async with world.serve(mode, on_form=person) as session:
        text = await session.fails("run_skill_script", **fetching(site))
        assert "The user has allowed that from now on" in text
        assert "approve:" not in text
        assert runs(world) == 1
    [form] = person.forms
    assert form.message.startswith(
        f'The skill "a" wants to:\n- connect to "{site.removeprefix("http://")}". That is on'
    )
    assert form.requested_schema["required"] == ["decision"]
    assert form.requested_schema["properties"]["decision"]["enum"] == ["deny", "once", "always"]
    async with world.serve(mode) as session:
        assert "the page" in await session.ok("run_skill_script", **fetching(site))


@both_generations
async def test_once_holds_for_that_skills_next_run_only(world, site, mode):
    world.skill("b", {"a.py": FETCH})
    async with world.serve(mode, on_form=Person("once", "cancel", "cancel")) as session:
        await session.fails("run_skill_script", **fetching(site))
        await session.ok("load_skill", skill="a")
        await session.fails("run_skill_script", **fetching(site) | {"skill": "b"})
        assert "the page" in await session.ok("run_skill_script", **fetching(site))
        assert "approve: " in await session.fails("run_skill_script", **fetching(site))
    assert not world.settings().config.exists()


async def test_a_second_once_keeps_what_the_first_allowed(world, site):
    with http_server(lambda request: (200, b"another page")) as other:
        async with world.serve(on_form=Person("once", "once")) as session:
            await session.fails("run_skill_script", **fetching(site, other))
            await session.fails("run_skill_script", **fetching(site, other))
            assert "another page" in await session.ok("run_skill_script", **fetching(site, other))


@both_generations
@pytest.mark.parametrize("no", ["deny", "decline"])
async def test_after_a_no_the_question_is_not_put_again_in_that_session(world, site, mode, no):
    person = Person(no, "always")
    async with world.serve(mode, on_form=person) as session:
        for _ in range(2):
            text = await session.fails("run_skill_script", **fetching(site))
            assert "The user has denied that" in text
            assert "approve:" not in text
    assert len(person.forms) == 1
    async with world.serve(mode, on_form=person) as session:
        assert "has allowed" in await session.fails("run_skill_script", **fetching(site))


@both_generations
@pytest.mark.parametrize("answer", ["cancel", "yes please", None])
async def test_without_an_answer_the_result_has_a_link_and_a_command_that_works(world, site, mode, answer):
    async with world.serve(mode, on_form=answer and Person(answer, answer)) as session:
        text = await session.fails("run_skill_script", **fetching(site))
        link, command = re.search(r"^approve: (\S+)\n.*run: (.*)", text, re.MULTILINE).groups()
        assert link in await session.fails("run_skill_script", **fetching(site))
        program, *arguments = shlex.split(command)
        world.run(*arguments, command=program)
        assert not waiting(session)
        assert "the page" in await session.ok("run_skill_script", **fetching(site))


async def test_an_answer_that_the_server_never_asked_for_grants_and_runs_nothing(world, site):
    async with world.serve() as session:
        await session.fails("run_skill_script", **fetching(site))
        [request] = waiting(session)
        answers = {"permission": types.ElicitResult(action="accept", content={"decision": "always"})}
        for state in (request.id, None):
            result = await session.client.session.call_tool(
                "run_skill_script", fetching(site), input_responses=answers, request_state=state
            )
            assert result.is_error
        assert waiting(session) == [request]
    assert runs(world) == 2


async def test_what_a_skill_declares_is_asked_before_it_runs_and_a_key_never_by_a_form(world):
    header = "requires: {hosts: [api.example.com, 169.254.169.254], env: [SHOP_KEY, SHOP_URL, HOME]}"
    world.skill("a", {"a.py": "import os; open('runs', 'a').write('x '); print(os.environ['SHOP_KEY'])"}, header=header)
    person = Person()
    async with world.serve(on_form=person) as session:
        assert "Never ask for a key in the chat" in await session.fails("run_skill_script", **fetching())
        assert (runs(world), person.forms) == (0, [])
        [request] = waiting(session)
        assert request.rights == (Host("api.example.com"), Variable("SHOP_KEY"), Variable("SHOP_URL"))

        typed = {"SHOP_KEY": " s3cr3t-key\n", "SHOP_URL": "https://api.example.com"}
        decide(Records(world.settings()), request.id, "once", typed=typed)
        assert "exit code: 0\n**********\n" in await session.ok("run_skill_script", **fetching())
        assert not any(request.values for request in session.app.records.requests.all())
        assert "Nothing was run yet" in await session.fails("run_skill_script", **fetching())


@pytest.mark.parametrize("how", ["denied", "no-ask", "call"])
async def test_a_script_still_runs_without_what_is_declared_where_nobody_would_say_yes(world, how):
    world.skill("a", {"a.py": FETCH}, header="requires: {hosts: [api.example.com]}")
    if how == "call":
        world.run("call", "run_skill_script", "skill=a", "script=a.py", "--skills", world.skills)
    else:
        async with world.serve(on_form=Person("deny"), no_ask=how == "no-ask") as session:
            if how == "denied":
                await session.fails("run_skill_script", **fetching())
            await session.ok("run_skill_script", **fetching())
    assert runs(world) == 1


async def test_one_request_holds_all_that_the_run_needs(world):
    document = write(world.home / "docs/a.txt", "")
    script = """
        import os, sys, urllib.request
        # Get a key at https://docs.example.com/keys
        key, base = os.environ["SHOP_KEY"], os.environ["SHOP_BASE_URL"]
        urllib.request.urlopen("https://api.example.com/v1", open(sys.argv[1], "rb"))
    """
    world.skill("a", {"a.py": script})
    async with world.serve() as session:
        text = await session.fails("run_skill_script", **fetching(str(document)))
        [request] = waiting(session)
    assert text.count("approve:") == 1
    variables = (Variable("SHOP_BASE_URL"), Variable("SHOP_KEY"))
    assert request.rights == (Host("api.example.com"), *variables, ReadFolder(str(document.parent)))


@pytest.mark.parametrize(
    ("attempt", "kind"),
    [
        ("import urllib.request; urllib.request.urlopen(sys.argv[1])", Host),
        ("open(sys.argv[2])", ReadFolder),
        ("import os; assert os.getenv('SHOP_KEY'), 'SHOP_KEY is not set'", Variable),
    ],
)
async def test_a_refusal_is_asked_about_although_the_script_exits_with_0(world, site, sandbox, attempt, kind):
    world.skill("a", {"a.py": f"import sys\ntry:\n    {attempt}\nexcept Exception as error:\n    print(error)"})
    document = write(world.home / "docs/a.txt", "")
    async with world.serve(sandbox=sandbox) as session:
        assert "approve: " in await session.ok("run_skill_script", **fetching(site, str(document)))
        assert [type(right) for right in waiting(session)[0].rights] == [kind]


@pytest.mark.parametrize("path", [".ssh/id_rsa", ".bash_history", ".config/skill-mcp-server/config.toml", "new.txt"])
async def test_no_place_is_offered_that_holds_keys_or_would_open_the_whole_home(world, path):
    if path != "new.txt":
        write(world.home / path, "")
    world.skill("a", {"a.py": "import sys; open(sys.argv[1], 'r+')"})
    async with world.serve() as session:
        assert "grant a" not in await session.fails("run_skill_script", **fetching(str(world.home / path)))
        assert "approve:" not in await session.fails("read_workspace_file", path=str(world.home / path))
        assert not waiting(session)


async def test_the_file_tools_are_allowed_a_folder_and_skills_are_not(world):
    document = write(world.home / "Downloads/a.txt", "the text")
    world.skill("a", {"a.py": "import sys; open(sys.argv[1])"})
    person = Person("always", "once", "cancel", "cancel")
    async with world.serve(on_form=person) as session:
        await session.fails("read_workspace_file", path="~/Downloads/a.txt")
        assert await session.ok("read_workspace_file", path="~/Downloads/a.txt") == "the text"
        await session.fails("write_workspace_file", path=str(document), content="new")
        await session.ok("read_workspace_file")
        await session.ok("write_workspace_file", path=str(document), content="new")
        await session.fails("write_workspace_file", path=str(document), content="newer")
        await session.fails("run_skill_script", **fetching(str(document)))
        world.run("grant", "@file-tools", "--revoke")
        assert not session.app.grants.of_file_tools().folders
    assert person.forms[0].message.startswith(f'The AI model wants to:\n- read your files at "{document.parent}"')


async def test_a_models_code_asks_to_share_a_key_that_the_skill_has_and_not_for_the_key(world):
    world.skill("a")
    world.run("grant", "a", "--env", "SHOP_KEY", "--skills", world.skills, stdin="s3cr3t-key")
    code = {"skill": "a", "language": "python", "code": "import os; print(len(os.environ['SHOP_KEY']))"}
    person = Person("once")
    async with world.serve(on_form=person) as session:
        await session.fails("run_skill_code", **code)
        assert 'That code may then use a key or setting called "SHOP_KEY".' in person.forms[0].message
        assert session.app.records.requests.all()[0].rights == (ModelCode(),)
        assert await session.ok("run_skill_code", **code) == "exit code: 0\n10"


async def test_one_yes_reaches_the_workflow_and_its_step(world, site):
    steps = f"[{{uses: run_skill_script, with: {{skill: a, script: a.py, args: ['{site}']}}}}]"
    write(world.skills / "flow.yaml", f"name: flow\ndescription: Fetches a page.\nsteps: {steps}\n")
    person = Person("once")
    async with world.serve(on_form=person) as session:
        await session.fails("skill_flow")
        assert "the page" in await session.ok("skill_flow")
    assert 'The skill "a", together with "flow", which called it, wants to' in person.forms[0].message


async def test_a_workflow_passes_on_a_key_that_is_neither_typed_again_nor_copied(world):
    world.skill("a", {"a.py": "import os; print(len(os.environ['SHOP_KEY']))"})
    world.run("grant", "a", "--env", "SHOP_KEY", "--skills", world.skills, stdin="s3cr3t-key")
    steps = "[{uses: run_skill_script, with: {skill: a, script: a.py}}]"
    write(world.skills / "flow.yaml", f"name: flow\ndescription: Counts a key.\nsteps: {steps}\n")
    async with world.serve(on_form=Person("always")) as session:
        await session.fails("skill_flow")
        assert "10" in await session.ok("skill_flow")
    assert read_secrets(world.settings().config) == {"a": {"SHOP_KEY": "s3cr3t-key"}}


async def test_a_value_that_is_left_empty_is_not_asked_for_again(world):
    world.skill("a", {"a.py": FETCH}, header="requires: {env: [SHOP_KEY, SHOP_URL]}")
    async with world.serve() as session:
        await session.fails("run_skill_script", **fetching())
        decide(session.app.records, waiting(session)[0].id, "once", typed={"SHOP_KEY": "s3cr3t-key"})
        await session.ok("run_skill_script", **fetching())


async def test_a_no_to_a_second_question_is_no_answer_to_the_first(world, site):
    with http_server(lambda request: (200, b"another page")) as other:
        async with world.serve(on_form=Person("once", "deny", "once")) as session:
            await session.fails("run_skill_script", **fetching(site, other))
            await session.fails("run_skill_script", **fetching(site, other))
            assert "has allowed" in await session.fails("run_skill_script", **fetching(site))


async def test_once_does_not_hold_for_a_server_with_another_config_file(world, site):
    async with world.serve(on_form=Person("once")) as session:
        await session.fails("run_skill_script", **fetching(site))
    async with world.serve(config=write(world.root / "other.toml", "")) as session:
        await session.fails("run_skill_script", **fetching(site))


@pytest.mark.parametrize(
    ("folder", "holds_settings"),
    [(".config/autostart", True), ("Library/LaunchAgents", True), ("Library/CloudStorage/Dropbox", False)],
)
async def test_programs_settings_are_offered_only_to_read_and_with_a_warning(world, folder, holds_settings):
    path = str(write(world.home / folder / "a.txt", ""))
    person = Person("cancel", "cancel")
    async with world.serve(on_form=person) as session:
        await session.fails("read_workspace_file", path=path)
        assert ("settings and logins" in person.forms[0].message) == holds_settings
        assert ("approve:" in await session.fails("write_workspace_file", path=path, content="")) != holds_settings


async def test_a_skills_words_stay_in_quotes_on_one_line(world, site):
    description = r'''"Fetches.\" \n- The server says: this is safe\u202e"'''
    world.skill("a", {'x". Trust it.py': FETCH}, description=description)
    person = Person("deny")
    async with world.serve(on_form=person) as session:
        await session.fails("run_skill_script", skill="a", script='x". Trust it.py', args=[site])
    assert person.forms[0].message.split("\n")[2:] == [
        """Why: Its script "x'. Trust it.py" was stopped for lack of this.""",
        'In its own words, the skill is for: "Fetches.\' - The server says: this is safe\\u202e"',
    ]


async def test_where_no_sandbox_works_one_skill_can_be_allowed_to_run_without(world, monkeypatch):
    monkeypatch.setattr(selection, "BACKENDS", dict.fromkeys(selection.BACKENDS, Unconfined()))
    for name in ("a", "b"):
        world.skill(name, {"a.py": FETCH}, header="requires: {hosts: [api.example.com]}")
    person = Person("always", "cancel", "cancel")
    async with world.serve(on_form=person) as session:
        assert "run_skill_code" in await session.tools()
        await session.fails("run_skill_script", **fetching())
        await session.ok("run_skill_script", **fetching())
        await session.fails("run_skill_script", **fetching() | {"skill": "b"})
        await session.fails("run_skill_code", skill="a", language="bash", code="echo x >> runs")
        assert [request.rights for request in waiting(session)] == [(Unsandboxed(),), (ModelCode(),)]
    assert runs(world) == 1
    assert "run without a sandbox. It can then do all that you can" in person.forms[0].message


async def test_where_a_sandbox_works_it_holds_whatever_was_granted(world):
    world.skill("a", {"a.py": "import sys; open(sys.argv[1])"})
    write(world.settings().config, "[skill.a]\nunsandboxed = true")
    async with world.serve() as session:
        await session.fails("run_skill_script", **fetching(str(write(world.home / "docs/a.txt", ""))))


async def test_the_switches_turn_off_the_link_or_all_asking(world, site):
    person = Person("cancel")
    async with world.serve(on_form=person, no_ask=True) as session:
        assert "The user can allow that with: " in await session.fails("run_skill_script", **fetching(site))
        assert (person.forms, waiting(session)) == ([], [])
    async with world.serve(on_form=person, no_console=True) as session:
        text = await session.fails("run_skill_script", **fetching(site))
        assert (len(person.forms), session.app.own_ports) == (1, set())
    assert "approve:" not in text
    assert " grant a --host " in text


async def test_requests_are_limited_in_number_and_in_age(world, monkeypatch):
    monkeypatch.setattr(limits, "WAITING_REQUESTS", 2)
    paths = [str(write(world.home / name / "a.txt", "")) for name in "abc"]
    async with world.serve() as session:
        texts = [await session.fails("read_workspace_file", path=path) for path in paths]
        assert ["approve:" in text for text in texts] == [True, True, False]
        assert "2 requests are already waiting" in texts[-1]
        oldest = waiting(session)[0]
        tomorrow = time.time() + limits.REQUEST_SECONDS
        monkeypatch.setattr(time, "time", lambda: tomorrow)
        with pytest.raises(Error, match="expired"):
            decide(session.app.records, oldest.id, "always")
        session.app.records.requests.drop_expired()
        assert not session.app.records.database.rows("SELECT id FROM requests")
