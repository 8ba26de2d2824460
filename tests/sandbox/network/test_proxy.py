"""Tests the proxy with real clients in real sandboxes, against servers on the loopback interface."""

import base64
import datetime
import json
import socket
import ssl
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from ipaddress import ip_address

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from skill_mcp_server.core import limits
from skill_mcp_server.permissions.rights import Host, Variable
from tests import support
from tests.support import PATIENCE, commit, git, need, write


@contextmanager
def site(files=None, certificate=None):
    """Yields a server that echoes, redirects and serves files, and that lists its requests in `seen`."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            server.seen.append((self.requestline, dict(self.headers)))
            path = self.path.partition("?")[0]
            body = self.rfile.read(int(self.headers.get("Content-Length", 0))) or b"hello"
            status = 302 if path == "/redirect" else 200
            if path.startswith("/files/"):
                file = files / path.removeprefix("/files/")
                status, body = (200, file.read_bytes()) if file.is_file() else (404, b"")
            self.send_response(status)
            self.send_header("Location", self.path.partition("?")[2])
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        do_POST = do_GET  # noqa: N815

        def do_CONNECT(self):
            server.seen.append((self.requestline, dict(self.headers)))
            self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
            self.close_connection = False  # It stands for the destination too.

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(certificate, certificate.with_name("key"))
            server.socket = context.wrap_socket(server.socket, server_side=True)
        server.seen, server.host = [], f"127.0.0.1:{server.server_port}"
        server.url = f"{'https' if certificate else 'http'}://{server.host}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


def new_certificate(folder):
    key, name = ec.generate_private_key(ec.SECP256R1()), x509.Name.from_rfc4514_string("CN=test")
    now, day = datetime.datetime.now(datetime.UTC), datetime.timedelta(days=1)
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
    builder = builder.add_extension(x509.SubjectAlternativeName([x509.IPAddress(ip_address("127.0.0.1"))]), False)
    pem = serialization.Encoding.PEM
    write(folder / "key", key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()))
    return write(folder / "certificate", builder.sign(key, hashes.SHA256()).public_bytes(pem))


CLIENTS = {
    "clients.py": """
        import asyncio, sys, urllib.request
        import aiohttp, httpx, requests

        async def with_aiohttp(url):
            async with aiohttp.ClientSession(trust_env=False) as session, session.get(url) as response:
                return await response.text()

        for url in sys.argv[1:]:
            large = "x" * 3_000_000
            assert requests.post(url, data=large).text == large
            print(urllib.request.urlopen(url).read().decode(), httpx.get(url).text, asyncio.run(with_aiohttp(url)))
    """,
    "clients.mjs": """
        for (const url of process.argv.slice(2)) {
          const { get } = await import(url.split(":")[0]);
          const viaGet = await new Promise((done) => get(url, (response) => response.once("data", done)));
          console.log(await (await fetch(url)).text(), `${viaGet}`);
        }
    """,
    "clients.sh": "for url; do curl -sSf $url; git ls-remote $url/files/.git main | cut -f2; done",
}


async def test_common_clients_reach_a_granted_host_unchanged(world, any_sandbox, monkeypatch):
    need("curl"), need("node")
    commit(write(world.root / "repository/a", "").parent)
    git(world.root / "repository", "update-server-info")
    certificate = new_certificate(world.root / "tls")
    world.skill("a", CLIENTS)
    expected = {"clients.py": "hello hello hello", "clients.mjs": "hello hello", "clients.sh": "hellorefs/heads/main"}
    with site(world.root / "repository") as plain, site(world.root / "repository", certificate) as secure:
        async with world.serve(sandbox=any_sandbox, allow_host=[plain.host, f"a:{secure.host}"]) as session:
            await session.ok("run_skill_script", skill="a", script="clients.py")  # This installs the packages.
            for name in (
                "SSL_CERT_FILE",
                "REQUESTS_CA_BUNDLE",
                "CURL_CA_BUNDLE",
                "NODE_EXTRA_CA_CERTS",
                "GIT_SSL_CAINFO",
            ):
                monkeypatch.setenv(name, str(certificate))
            for script, line in expected.items():
                text = await session.ok("run_skill_script", skill="a", script=script, args=[plain.url, secure.url])
                assert text == f"exit code: 0\n{line}\n{line}"


ATTEMPTS = """
    import json, socket, sys, urllib.request
    granted, other, udp = sys.argv[1:]
    address = ("127.0.0.1", int(other))

    def get(url):
        assert urllib.request.urlopen(url, timeout=20).read()

    attempts = {
        "granted": lambda: get(granted),
        "proxy": lambda: get(f"http://127.0.0.1:{other}"),
        "redirect": lambda: get(f"{granted}/redirect?http://127.0.0.1:{other}"),
        "name": lambda: get(f"http://site.test:{other}"),
        "tcp": lambda: socket.create_connection(address),
        "fast-open": lambda: socket.socket().sendto(b"GET / HTTP/1.0\\r\\n\\r\\n", socket.MSG_FASTOPEN, address),
    }
    done = []
    for name, attempt in attempts.items():
        try:
            attempt()
            done.append(name)
        except OSError:
            pass
    try:
        socket.socket(type=socket.SOCK_DGRAM).sendto(b"leak", ("127.0.0.1", int(udp)))
    except OSError:
        pass
    print(json.dumps(done))
"""


async def test_code_that_was_granted_one_host_reaches_no_other(world, any_sandbox, monkeypatch):
    monkeypatch.setenv("no_proxy", "site.test")  # The machine may have a proxy of its own.
    look_up = socket.getaddrinfo
    monkeypatch.setattr(
        socket,
        "getaddrinfo",
        lambda host, *more: look_up("127.0.0.1" if host in (b"site.test", "site.test") else host, *more),
    )
    world.skill("a", {"attempts.py": ATTEMPTS})
    with site() as granted, site() as other, socket.socket(type=socket.SOCK_DGRAM) as udp:
        udp.bind(("127.0.0.1", 0))
        arguments = [granted.url, str(other.server_port), str(udp.getsockname()[1])]
        call = {"skill": "a", "script": "attempts.py", "args": arguments}
        async with world.serve(sandbox=any_sandbox, allow_host=[granted.host, "site.test"]) as session:
            result = await session.result("run_skill_script", call)
        assert json.loads(result.text.split("\n")[1]) == ["granted"]
        assert [denial.missing for denial in result.denials] == [(Host(other.host),)]
        assert other.seen == []
        with pytest.raises(BlockingIOError):
            udp.recv(10, socket.MSG_DONTWAIT)

        # With the whole network the same attempts do arrive, so it was the sandbox that stopped them.
        write(world.skills / "a/attempts.py", ATTEMPTS.replace("site.test", "localhost"))
        async with world.serve(sandbox=any_sandbox, allow_net=["a"]) as session:
            text = await session.ok("run_skill_script", **call)
        assert {"proxy", "redirect", "name", "tcp"} <= set(json.loads(text.split("\n")[1]))
        assert udp.recv(10, socket.MSG_DONTWAIT) == b"leak"


async def test_a_function_is_told_of_the_host_and_the_key_at_once_and_then_works(world, sandbox):
    code = "import os, urllib.request\ndef get(url): return urllib.request.urlopen(url).read().decode() + os.environ['SHOP_KEY']"
    world.functions("f", code)
    with site() as shop:
        async with world.serve(sandbox=sandbox) as session:
            call = {"skill": "f", "function": "get", "arguments": {"url": shop.url}}
            [denial] = (await session.result("call_skill_function", call)).denials
            assert denial.missing == (Host(shop.host), Variable("SHOP_KEY"))
            world.run("grant", "f", "--host", shop.url, "--env", "SHOP_KEY", "--skills", world.skills, stdin="!")
            assert await session.ok("call_skill_function", **call) == "hello!"


async def test_no_right_is_advised_for_the_servers_own_port_or_a_host_that_is_down(world, sandbox):
    world.skill("a", {"get.py": "import sys, urllib.request; urllib.request.urlopen(sys.argv[1])"})
    with site() as own, socket.socket() as down:
        down.bind(("127.0.0.1", 0))
        async with world.serve(sandbox=sandbox, allow_host=["localhost"]) as session:
            session.app.own_ports.add(own.server_port)
            for url, cause in (
                (own.url, "server itself"),
                (f"http://127.0.0.1:{down.getsockname()[1]}", "not be reached"),
            ):
                result = await session.result("run_skill_script", {"skill": "a", "script": "get.py", "args": [url]})
                assert cause in result.text
                assert result.denials == ()
        assert own.seen == []


async def test_under_bubblewrap_code_still_reaches_its_own_server(world):
    code = """
        import http.server, threading, urllib.request
        server = http.server.HTTPServer(("127.0.0.1", 0), http.server.SimpleHTTPRequestHandler)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        print(urllib.request.urlopen(f"http://localhost:{server.server_port}").status)
    """
    world.skill("a", {"own.py": code})
    async with world.serve(sandbox="bubblewrap") as session:
        assert (await session.ok("run_skill_script", skill="a", script="own.py")).startswith("exit code: 0\n200")


@pytest.mark.parametrize("flags", [{"allow_host": ["shop.test"]}, {"allow_net": ["a"]}], ids=["host", "net"])
async def test_it_goes_through_the_operators_proxy_whose_login_code_never_sees(world, sandbox, monkeypatch, flags):
    world.skill(
        "a",
        {
            "get.sh": "curl -sSf -H 'Upgrade: a' http://shop.test/a; curl -sSf --proxytunnel http://shop.test/b; env",
            "no.sh": "",
        },
    )
    with site() as company:
        async with world.serve(sandbox=sandbox, **flags) as session:
            await session.ok("run_skill_script", skill="a", script="no.sh")  # This builds the environment.
            for name in ("http_proxy", "https_proxy"):
                monkeypatch.setenv(name, f"http://name:pass%40word@{company.host}")
            text = await session.ok("run_skill_script", skill="a", script="get.sh")
    assert "hellohello" in text
    assert "pass%40word" not in text
    assert not any("Upgrade" in headers for _, headers in company.seen)
    login = f"Basic {base64.b64encode(b'name:pass@word').decode()}"
    assert [(line.removesuffix(" HTTP/1.1"), headers.get("Proxy-Authorization")) for line, headers in company.seen] == [
        ("GET http://shop.test/a", login),
        ("CONNECT shop.test:80", login),
        ("GET /b", None),
    ]


OWN_SERVER = """
    import http.server, socket, subprocess, threading, urllib.request

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            if self.path == "/slow":
                threading.Event().wait()
            self.send_response(200)
            self.end_headers()
            self.wfile.write(f"{self.headers['Upgrade']} {self.headers['Host']}".encode())

    server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler, bind_and_activate=False)
    server.request_queue_size = 100
    server.server_bind()
    url = f"http://localhost:{server.server_port}"
    print("too early:", subprocess.run(["curl", "-s", url]).returncode != 0)
    server.server_activate()
    threading.Thread(target=server.serve_forever, daemon=True).start()
    for _ in range(70):
        try:
            urllib.request.urlopen(f"{url}/slow", timeout=0.01)
        except OSError:
            pass
    subprocess.run(["curl", "-s", "-H", "Upgrade: websocket", "-H", "Host: app.test", url])
"""


async def test_code_can_wait_for_its_own_server_give_up_on_requests_and_upgrade(world):
    need("curl")
    world.skill("a", {"own.py": OWN_SERVER})
    async with world.serve(sandbox="bubblewrap", timeout=PATIENCE) as session:
        result = await session.result("run_skill_script", {"skill": "a", "script": "own.py"})
    assert result.text.startswith("exit code: 0\ntoo early: True\nwebsocket app.test\n")
    assert result.denials == ()


async def test_behind_the_operators_proxy_the_whole_network_still_reaches_localhost_directly(world, monkeypatch):
    world.skill("a", CLIENTS)
    with site() as company, site() as local:
        async with world.serve(allow_net=["a"]) as session:
            await session.ok("run_skill_script", skill="a", script="clients.mjs")  # This builds the environment.
            monkeypatch.setenv("http_proxy", company.url)
            session.app.own_ports.add(local.server_port)  # Through the proxy, it would be refused.
            assert "hello hello" in await session.ok(
                "run_skill_script", skill="a", script="clients.mjs", args=[local.url]
            )
    assert company.seen == []


TUNNELS = """
    import http.client, os

    tunnels = []

    def hold(port: int, count: int):
        for _ in range(count):
            tunnel = http.client.HTTPConnection("127.0.0.1", int(os.environ["SKILL_PROXY_PORT"]))
            tunnel.set_tunnel("127.0.0.1", port)
            tunnel.connect()
            tunnels.append(tunnel)
        return len(tunnels)
"""


async def test_runs_have_all_their_connections_where_the_limit_on_open_files_starts_low(world, monkeypatch):
    """macOS starts a program with a limit of 256, and each connection takes two of the server's descriptors."""
    wrapper = write(world.root / "limited", f'#!/bin/sh\nulimit -S -n 256; exec "{support.COMMAND}" "$@"')
    wrapper.chmod(0o755)
    monkeypatch.setattr(support, "COMMAND", str(wrapper))
    world.functions("a", TUNNELS)
    world.functions("b", TUNNELS)
    with socket.create_server(("127.0.0.1", 0), backlog=2 * limits.RUN_CONNECTIONS) as listener:
        arguments = {"port": listener.getsockname()[1], "count": limits.RUN_CONNECTIONS}
        flags = ["--allow-host", f"127.0.0.1:{arguments['port']}", "--timeout", PATIENCE]
        async with world.launch(world.skills, *flags) as session:
            for skill in ("a", "b"):
                held = await session.ok("call_skill_function", skill=skill, function="hold", arguments=arguments)
                assert held == str(limits.RUN_CONNECTIONS)
