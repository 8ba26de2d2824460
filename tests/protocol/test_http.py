import json
import os
import re
import select
import signal
import socket
import time
from contextlib import ExitStack, suppress
from http.server import BaseHTTPRequestHandler

import anyio
import httpx2
import jwt
import pytest
from cryptography.hazmat.primitives.asymmetric import ec
from mcp.client.subscriptions import SubscriptionLost

from skill_mcp_server.management.deciding import decide
from skill_mcp_server.state.records import Records
from tests.http_support import bearer, behind_nginx, connect, link_in, started, wait_for_log
from tests.support import PATIENCE, Beacon, http_server, need, running, write

HELLO = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}
INITIALIZE = {"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": HELLO}
ROUTES = [
    ("POST", "/mcp"),
    ("GET", "/mcp"),
    ("DELETE", "/mcp"),
    ("GET", "/sse"),
    ("POST", "/messages/"),
    ("GET", "/files/a"),
    ("PUT", "/files/a"),
]
WAIT = "echo lit > beacon; read line < gate; echo finished | tee made"


@pytest.fixture
def site():
    with http_server(lambda request: (200, b"")) as url:
        yield url


@pytest.fixture
def start(world):
    world.skill("a", {"wait.sh": WAIT, "copy.sh": 'cp "$1" "copy of é.html"', "home.sh": "echo x >> ~/n; wc -l < ~/n"})
    write(world.root / "tokens", "\ufeff# callers\r\nfirst: first-token\r\nleft:\r\nsecond-token  # no name\r\n")

    def start(*flags, limits=None, auth=("--token-file", "tokens"), under=()):
        return stack.enter_context(started(world, *auth, *flags, limits=limits, under=under))

    with ExitStack() as stack:
        yield start


async def workspace_of(world, session):
    folder = world.root / re.match(r"/\S+?(?=:| is empty)", await session.ok("read_workspace_file"))[0]
    os.mkfifo(folder / "gate")
    return folder, Beacon(folder / "beacon")


@pytest.mark.parametrize("way", ["modern", "legacy", "sse"])
async def test_each_transport_carries_calls_progress_and_notifications(world, start, way):
    changed = anyio.Event()
    # All are awaited, since the SDK's client fails on one that arrives while it closes.
    owed = {"tools"} if way == "modern" else {"tools", "prompts", "resources"}

    async def notice(message):
        owed.discard(getattr(message, "method", "").removeprefix("notifications/").removesuffix("/list_changed"))
        if not owed:
            changed.set()

    async with connect(start().url, way, message_handler=notice) as session:
        assert session.client.server_capabilities.tools.list_changed
        assert "run_skill_code" not in await session.tools()
        assert "--allow-code" in await session.fails("run_skill_code", skill="a", language="bash", code="true")
        assert "Follow" in (await session.client.read_resource("skill://a/SKILL.md")).contents[0].text
        folder, beacon = await workspace_of(world, session)

        async def progress(*_):
            if not (folder / "opened").exists():
                (folder / "opened").touch()
                await anyio.to_thread.run_sync((folder / "gate").write_text, "go\n")

        result = await session.client.call_tool(
            "run_skill_script", {"skill": "a", "script": "wait.sh"}, progress_callback=progress
        )
        assert "finished" in result.content[0].text
        await beacon.dark()
        with anyio.fail_after(PATIENCE):
            if way == "modern":
                async with session.client.listen(tools_list_changed=True):
                    world.skill("b")
                    await changed.wait()
            world.skill("b")
            await changed.wait()


def test_every_route_refuses_strangers_and_foreign_pages(world, start):
    with httpx2.Client(base_url=start().url) as http:
        for method, path in ROUTES:
            refusals = [
                {},
                bearer("wrong"),
                bearer("first"),
                bearer("left:"),
                bearer() | {"Origin": "https://evil.example"},
                bearer() | {"Host": "evil.example"},
            ]
            assert [http.request(method, path, headers=headers).status_code for headers in refusals] == [
                401,
                401,
                401,
                401,
                403,
                421,
            ]
        assert http.get("/healthz", headers={"Host": "any.example"}).json() == {"status": "ok"}
        assert http.post("/mcp", headers=bearer(), json=INITIALIZE | {"pad": "x" * 5 * 2**20}).status_code == 200
        assert http.post("/mcp", headers=bearer(), json={"pad": "x" * 16 * 2**20}).status_code == 413

        http.put("/files/kept", headers=bearer(), content="mine")
        write(world.root / "tokens", "first: replaced-token\na half-typed line")
        assert [
            http.get("/files/kept", headers=bearer(token)).status_code for token in ("first-token", "replaced-token")
        ] == [401, 200]


def test_off_loopback_it_does_not_start_open(world):
    assert "--no-auth" in world.run("serve", "--http", "0.0.0.0:0", status=2).stderr
    assert "There is no token" in world.run("serve", "--http", "0", "--token-file", "missing", status=2).stderr


def test_a_proxy_may_add_a_path_and_a_read_only_server_takes_no_files(start):
    server = start("--public-url", "https://example.com/team", "--read-only")
    with httpx2.Client(base_url=server.url, headers=bearer()) as http, http.stream("GET", "/sse") as stream:
        assert next(line for line in stream.iter_lines() if line.startswith("data:")).startswith(
            "data: /team/messages/"
        )
        assert http.put("/files/a", content="x").status_code == 404


async def test_a_callers_code_sees_no_other_command_line(world, start, sandbox):
    world.skill("look", {"look.sh": "cat /proc/meminfo /proc/[0-9]*/cmdline 2>/dev/null; true"})
    async with connect(start("--sandbox", sandbox).url) as session:
        seen = await session.ok("run_skill_script", skill="look", script="look.sh")
    assert "MemTotal" in seen
    assert "--token-file" not in seen


def test_on_sigterm_an_upload_in_flight_finishes(start):
    server = start()

    def parts():
        yield bytes(20 * 2**20)  # More than the sockets hold, so the server has begun to read.
        server.terminate()
        wait_for_log(server, "Stopping")
        deadline = time.monotonic() + PATIENCE
        while time.monotonic() < deadline:
            try:
                socket.create_connection(("127.0.0.1", httpx2.URL(server.url).port)).close()
            except ConnectionError:
                break
        yield b"end"

    assert httpx2.put(f"{server.url}/files/a", headers=bearer(), content=parts()).json()["size"] == 20 * 2**20 + 3
    assert server.wait(PATIENCE) == 0


def test_jwts_are_checked_against_the_issuers_rotating_keys(start):
    keys = {name: ec.generate_private_key(ec.SECP256R1()) for name in ("old", "new")}
    published = ["old"]

    def issuer(request):
        jwks = [
            jwt.algorithms.ECAlgorithm.to_jwk(keys[name].public_key(), as_dict=True) | {"kid": name}
            for name in published
        ]
        return 200, json.dumps({"issuer": url, "jwks_uri": f"{url}/keys", "keys": jwks}).encode()

    def token(kid="old", signed_with=None, **claims):
        claims = {"iss": url, "aud": f"{server.url}/mcp", "sub": "one", "exp": time.time() + 60} | claims
        return jwt.encode({k: v for k, v in claims.items() if v}, keys[signed_with or kid], "ES256", {"kid": kid})

    with http_server(issuer) as url:
        server = start(auth=("--oauth-issuer", url))
        with httpx2.Client(base_url=server.url) as http:
            metadata = http.get(link_in(http.post("/mcp").headers["www-authenticate"]).rstrip('"')).json()
            assert (metadata["resource"], metadata["authorization_servers"]) == (f"{server.url}/mcp", [url])
            assert http.put("/files/a", headers=bearer(token()), content="x").status_code == 201
            assert http.get("/files/a", headers=bearer(token(sub="two"))).status_code == 404
            unsigned = jwt.encode({"iss": url, "aud": server.url, "sub": "one", "exp": time.time() + 60}, None, "none")
            for bad in (
                token(exp=1),
                token(exp=None),
                token(aud="other"),
                token(iss="other"),
                token(signed_with="new"),
                unsigned,
            ):
                assert {http.request(method, path, headers=bearer(bad)).status_code for method, path in ROUTES} == {401}
            published[:] = ["new"]
            assert [http.get("/files/a", headers=bearer(token(kid))).status_code for kid in ("new", "old")] == [
                200,
                401,
            ]


async def test_files_travel_whole_by_links_that_cannot_be_altered(world, start):
    data = os.urandom(20 * 2**20)
    url = start(limits={"core.limits.UPLOAD_BYTES": 21 * 2**20, "core.limits.WORKSPACE_BYTES": 50 * 2**20}).url
    async with connect(url) as session, httpx2.AsyncClient() as http:
        upload = link_in(await session.ok("read_workspace_file"))
        world.run("-fsS", "--noproxy", "*", "-T", write(world.root / "in.bin", data), upload, command=need("curl"))
        download = link_in(await session.ok("run_skill_script", skill="a", script="copy.sh", args=["in.bin"]))
        response = await http.get(download)
        assert response.content == data
        assert (response.headers["content-type"], response.headers["content-disposition"][:10]) == (
            "application/octet-stream",
            "attachment",
        )

        altered = [
            download.replace("copy", "in"),
            download.replace("expires=", "expires=1"),
            re.sub("caller=.", "caller=z", download),
            upload.replace("/?", "/in.bin?"),
        ]
        assert [(await http.get(each)).status_code for each in altered] == [403] * 4
        assert (await http.put(download, content="x")).status_code == 403
        assert (await http.put(f"{url}/files/in.bin/x", headers=bearer(), content="x")).status_code == 409
        assert (await http.get(f"{url}/files/..%2f..%2fx", headers=bearer())).status_code == 403
        for size, limit in ((22, "21 MiB"), (11, "50 MiB")):
            response = await http.put(upload.replace("/?", "/big?"), content=bytes(size * 2**20))
            assert (response.status_code, limit in response.text) == (413, True)
    async with connect(start(limits={"protocol.http.links.LIFETIME_SECONDS": -1}).url) as session:
        assert httpx2.get(link_in(await session.ok("read_workspace_file", path="in.bin"))).status_code == 403


async def test_callers_share_no_workspace_home_job_or_session(world, start):
    url = start("--allow-read", world.home, limits={"core.limits.JOB_AFTER_SECONDS": 2}).url
    async with connect(url) as first, connect(url, token="second-token") as second:
        folder, beacon = await workspace_of(world, first)
        await first.ok("write_workspace_file", path="mine", content="x")
        assert "never opened" in await second.fails("read_workspace_file", path=str(folder / "mine"))
        assert "No such file" in await second.fails(
            "run_skill_script", skill="a", script="copy.sh", args=[str(folder / "mine")]
        )
        assert [
            (await each.ok("run_skill_script", skill="a", script="home.sh"))[-1] for each in (first, first, second)
        ] == ["1", "2", "1"]
        job = (await first.ok("run_skill_script", skill="a", script="wait.sh")).split()[1]
        await beacon.lit()
        assert "No job" in await second.fails("wait_for_job", job=job, cancel=True)
    with httpx2.Client(base_url=url) as http:
        assert http.get("/files/mine", headers=bearer("second-token")).status_code == 404
        session = {"Mcp-Session-Id": http.post("/mcp", headers=bearer(), json=INITIALIZE).headers["mcp-session-id"]}
        ping = {"jsonrpc": "2.0", "id": 2, "method": "ping"}
        tokens = ("second-token", "first-token")
        assert [http.post("/mcp", headers=bearer(token) | session, json=ping).status_code for token in tokens] == [
            404,
            200,
        ]
        with http.stream("GET", "/sse", headers=bearer()) as stream:
            lines = stream.iter_lines()
            endpoint = next(line for line in lines if line.startswith("data:")).split()[1]
            assert [http.post(endpoint, headers=bearer(token), json=ping).status_code for token in tokens] == [404, 202]


def test_one_callers_rate_does_not_limit_another(start):
    with httpx2.Client(base_url=start("--rate-limit", "1").url) as http:
        assert 429 in [http.get("/files/a", headers=bearer()).status_code for _ in range(20)]
        assert http.get("/files/a", headers=bearer("second-token")).status_code == 404


def request_head(line, **headers):
    headers = {"Host": "localhost", "Content-Type": "application/json"} | bearer() | headers
    return "".join([f"{line} HTTP/1.1\r\n", *(f"{name}: {value}\r\n" for name, value in headers.items()), "\r\n"])


def begin(server, text):
    connection = socket.create_connection(("127.0.0.1", httpx2.URL(server.url).port), timeout=PATIENCE)
    connection.sendall(text.encode())
    return connection


def read_to_end(connection, *, trickle=b""):
    """Returns all that the server sends before it closes the connection. Meanwhile, `trickle` is sent now and then."""
    received = b""
    deadline = time.monotonic() + PATIENCE
    with connection, suppress(ConnectionError):
        while True:
            assert time.monotonic() < deadline, "The connection was kept."
            if not select.select([connection], [], [], 0.05)[0]:
                connection.sendall(trickle)
            elif chunk := connection.recv(65536):
                received += chunk
            else:
                break
    return received.decode()


def test_a_request_that_stalls_or_trickles_is_closed_but_a_stream_is_not(world, start):
    server = start(limits={"core.limits.HEADER_SECONDS": 1, "core.limits.BODY_STALL_SECONDS": 1})
    long = {"Content-Length": 100_000}
    with httpx2.Client(base_url=server.url, headers=bearer()) as http, http.stream("GET", "/sse") as stream:
        lines = stream.iter_lines()
        endpoint = next(line for line in lines if line.startswith("data:")).split()[1]
        stalled = [
            (begin(server, ""), "headers did not arrive within 1 s"),
            (begin(server, "GET /healthz HTTP/1.1\r\n"), "headers did not arrive"),
            (begin(server, request_head("POST /mcp", **long) + "{"), "body arrived in 1 s"),
            (begin(server, request_head(f"POST {endpoint}", **long) + "{"), "body arrived"),
            (begin(server, request_head("PUT /files/half", **long) + "x"), "body arrived"),
            (begin(server, request_head("PUT /files/half", Authorization="none", **long)), "401"),
        ]
        read_to_end(begin(server, request_head("GET /healthz") + "GET /"), trickle=b"a")
        read_to_end(begin(server, request_head("PUT /files/half", **long)), trickle=b"a")
        for connection, answer in stalled:
            assert answer in read_to_end(connection)

        steady = begin(server, request_head("PUT /files/whole", Connection="close", **{"Content-Length": 40 * 1024}))
        assert "201 Created" in read_to_end(steady, trickle=b"a" * 1024)
        assert http.post(endpoint, json=INITIALIZE).status_code == 202
    assert [file.name for file in world.workspace.rglob("*") if file.is_file()] == ["whole"]
    server.terminate()
    assert '"error"' not in server.stderr.read()


async def test_more_connections_than_open_files_cost_only_whoever_made_them(start):
    server = start("--rate-limit", "0", under=["sh", "-c", 'ulimit -n 200; exec "$@"', "sh"])
    floods = ["GET /", request_head("PUT /files/a", **{"Content-Length": 9}), request_head("GET /sse")]
    async with connect(server.url, "sse", token="second-token") as bystander:
        for flood in floods:
            with ExitStack() as stack:
                for _ in range(220):
                    stack.enter_context(begin(server, flood))
                assert httpx2.get(f"{server.url}/healthz", timeout=PATIENCE).status_code == 200
                assert "Follow" in await bystander.ok("skill_a")
                await bystander.ok("write_workspace_file", path="mine", content="x")
    server.terminate()
    log = server.stderr.read()
    assert "Connections have reached the limit of 100" in log
    assert '"error"' not in log


def test_a_callers_longest_idle_session_goes_first_on_any_transport(start):
    server = start(limits={"core.limits.SESSIONS_PER_CALLER": 3})
    ping = {"jsonrpc": "2.0", "id": 2, "method": "ping"}

    def open_session(token="first-token"):
        session = http.post("/mcp", headers=bearer(token), json=INITIALIZE).headers["mcp-session-id"]
        return bearer(token) | {"Mcp-Session-Id": session}

    def use(*sessions):
        return [http.post("/mcp", headers=session, json=ping).status_code for session in sessions]

    with httpx2.Client(base_url=server.url, headers=bearer(), timeout=PATIENCE) as http:
        of_another = open_session("second-token")
        with http.stream("GET", "/sse") as stream:
            lines = stream.iter_lines()
            endpoint = next(line for line in lines if line.startswith("data:")).split()[1]
            used, unused = open_session(), open_session()
            assert http.post(endpoint, json=ping).status_code == 202
            assert use(used) == [200]
            closed = open_session()
            assert use(unused, used) == [404, 200]

            http.delete("/mcp", headers=closed)
            third = open_session()
            assert http.post(endpoint, json=ping).status_code == 202
            assert use(used, third) == [200, 200]
            fourth = open_session()
            assert not any(line.startswith(": ping") for line in lines)  # The stream ends before its first ping.
        assert http.post(endpoint, json=ping).status_code == 404
        assert use(of_another, used, third, fourth) == [200] * 4


async def test_a_stream_of_notifications_counts_as_a_session(start):
    url = start(limits={"core.limits.SESSIONS_PER_CALLER": 1}).url
    async with connect(url) as session:
        with anyio.fail_after(PATIENCE), pytest.raises(SubscriptionLost):  # noqa: PT012
            async with session.client.listen(tools_list_changed=True) as subscription:
                httpx2.post(f"{url}/mcp", headers=bearer(), json=INITIALIZE)
                await anext(subscription)
        assert "Follow" in await session.ok("skill_a")


async def test_one_callers_subscriptions_leave_room_for_anothers(start):
    url = start("--rate-limit", "10000").url
    meta = {"io.modelcontextprotocol/protocolVersion": "2026-07-28", "io.modelcontextprotocol/clientCapabilities": {}}
    params = {"notifications": {"toolsListChanged": True}, "_meta": meta}
    with httpx2.Client(base_url=url, headers=bearer(), timeout=PATIENCE) as http, http.stream("GET", "/sse") as stream:
        events = (line.removeprefix("data: ") for line in stream.iter_lines() if line.startswith("data:"))
        endpoint = next(events)
        for number in range(1025):  # The SDK allows 1,024.
            http.post(
                endpoint, json={"jsonrpc": "2.0", "id": number, "method": "subscriptions/listen", "params": params}
            )
            answer = next(events)
        assert "Subscription limit reached" in answer
        async with connect(url, token="second-token") as other, other.client.listen(tools_list_changed=True):
            assert "Follow" in await other.ok("skill_a")


@pytest.mark.parametrize(("way", "finishes"), [("modern", True), ("sse", True), ("legacy", False)])
async def test_on_sigterm_a_call_in_flight_finishes_or_fails_cleanly(world, start, way, finishes):
    server = start(limits={} if finishes else {"protocol.http.serve.DRAIN_SECONDS": 0.1})

    async def terminate():
        await beacon.lit()
        server.send_signal(signal.SIGTERM)
        await anyio.to_thread.run_sync(wait_for_log, server, "Stopping")
        if finishes:
            assert httpx2.get(f"{server.url}/healthz").status_code == 503
            await anyio.to_thread.run_sync((folder / "gate").write_text, "go\n")

    async with connect(server.url, way) as session, anyio.create_task_group() as tasks:
        folder, beacon = await workspace_of(world, session)
        await session.tools()
        tasks.start_soon(terminate)
        result = await session.call("run_skill_script", skill="a", script="wait.sh")
    assert ("finished\n" if finishes else "server was stopped") in result.content[0].text
    assert await anyio.to_thread.run_sync(server.wait, PATIENCE) == 0


async def test_on_sighup_a_job_is_failed_and_the_records_are_saved(world, start):
    server = start(limits={"core.limits.JOB_AFTER_SECONDS": 0.1})
    async with connect(server.url) as session:
        _, beacon = await workspace_of(world, session)
        job = (await session.ok("run_skill_script", skill="a", script="wait.sh")).split()[1]
        await beacon.lit()
    server.send_signal(signal.SIGHUP)
    await beacon.dark()
    assert server.wait(PATIENCE) == 0
    state = world.settings().state_dir
    assert any("the server was stopped" in file.read_text() for file in (state / "jobs" / job).iterdir())
    [used] = json.loads(world.run("stats", "--json").stdout)["skills"]
    assert (used["id"], used["uses"]) == ("a", 1)


def test_under_nohup_sighup_is_ignored(start):
    server = start(under=["sh", "-c", 'trap "" HUP; exec "$@"', "sh"])
    server.send_signal(signal.SIGHUP)
    assert [httpx2.get(f"{server.url}/healthz").status_code for _ in range(3)] == [200] * 3


@pytest.mark.slow
async def test_behind_nginx_a_replica_answers_for_the_jobs_of_one_that_was_killed(world, start):
    replicas = [start(limits={"core.limits.JOB_AFTER_SECONDS": 0.5, "state.jobs.STALE_SECONDS": 4}) for _ in range(2)]

    async def outcome(session, job):
        with anyio.fail_after(PATIENCE):
            while (text := (await session.call("wait_for_job", job=job)).content[0].text).startswith("job: "):
                pass
        return text

    with behind_nginx(world, replicas) as url:
        async with connect(url) as session, connect(replicas[1].url) as other:
            folder, beacon = await workspace_of(world, session)
            finished = (await session.ok("run_skill_script", skill="a", script="wait.sh")).split()[1]
            await anyio.to_thread.run_sync((folder / "gate").write_text, "go\n")
            result = await outcome(other, finished)
            unfinished = (await session.ok("run_skill_script", skill="a", script="wait.sh")).split()[1]
            replicas[0].kill()
            replicas[0].wait(PATIENCE)
            await beacon.dark()
            assert await outcome(session, finished) == result
            assert httpx2.get(link_in(result)).text == "finished\n"
            assert "The job failed: its server has stopped" in await outcome(session, unfinished)


async def test_spans_and_metrics_reach_a_collector(start, monkeypatch):
    received = {}

    class Collector(BaseHTTPRequestHandler):
        def do_POST(self):
            received[self.path] = received.get(self.path, b"") + self.rfile.read(int(self.headers["Content-Length"]))
            self.send_response(200)
            self.end_headers()

    with running(Collector) as url:
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", url)
        server = start()
        async with connect(server.url) as session:
            await session.ok("skill_a", task="PRIVATE")
        server.terminate()
        server.wait(PATIENCE)
    assert b"call skill_a" in received["/v1/traces"]
    assert b"skill_mcp.call.duration" in received["/v1/metrics"]
    assert b"PRIVATE" not in b"".join(received.values())


@pytest.mark.parametrize("way", ["modern", "legacy"])
async def test_a_caller_is_shown_no_form_and_their_request_waits_for_the_operator(world, start, way, site):
    async def on_form(context, form):
        pytest.fail("A caller was asked.")

    world.skill("b", {"b.py": "import sys, urllib.request; urllib.request.urlopen(sys.argv[1])"})
    run = {"skill": "b", "script": "b.py", "args": [site]}
    url, records = start("--no-console").url, Records(world.settings())
    async with connect(url, way, elicitation_callback=on_form) as first, connect(url, way, "second-token") as second:
        text = await first.fails("run_skill_script", **run)
        assert "waits for the server's operator" in text
        assert "approve:" not in text
        await first.fails("read_workspace_file", path=str(write(world.home / "docs/a.txt", "")))
        [request] = records.requests.all()
        assert request.caller_name == "first"

        decide(records, request.id, "once")
        await second.fails("run_skill_script", **run)
        await first.ok("run_skill_script", **run)
    assert httpx2.get(f"{url}/console/", headers=bearer()).status_code == 404
