"""What the proxy adds to a request, and how much it carries."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from benchmarks.harness import Connection, ours, report, write_skill

MEGABYTES = 300
CLIENT = """
import http.client, json, os, statistics, sys, time
from urllib.parse import urlsplit

host, proxy = sys.argv[1], urlsplit(os.environ.get("http_proxy", "")).netloc

def get(path, tunnel):
    began = time.perf_counter()
    connection = http.client.HTTPConnection(proxy or host)
    if proxy and tunnel:
        connection.set_tunnel(host)
    connection.request("GET", f"http://{host}{path}" if proxy and not tunnel else path)
    response = connection.getresponse()
    assert response.status == 200
    while response.read(2**20):
        pass
    connection.close()
    return time.perf_counter() - began

print(json.dumps({
    way: [statistics.median(get("/", tunnel) for _ in range(300)), get("/large", tunnel)]
    for way, tunnel in (("HTTP", False), ("a tunnel", True))
}))
"""


class Site(BaseHTTPRequestHandler):
    def do_GET(self):
        megabytes = MEGABYTES if self.path == "/large" else 0
        self.send_response(200)
        self.send_header("Content-Length", str(megabytes * 10**6))
        self.end_headers()
        megabyte = bytes(10**6)
        for _ in range(megabytes):
            self.wfile.write(megabyte)

    def log_message(self, *_):
        pass


def times_under(scratch, host, *flags):
    with Connection(ours(scratch, scratch / "networking", *flags), {"http_proxy": "", "https_proxy": ""}) as server:
        text = server.call("run_skill_script", skill="client", script="client.py", args=[host])
    return json.loads(text.split("\n")[1])


def measure(scratch):
    write_skill(scratch / "networking/client", {"client.py": CLIENT})
    with ThreadingHTTPServer(("127.0.0.1", 0), Site) as site:
        threading.Thread(target=site.serve_forever, daemon=True).start()
        host = f"127.0.0.1:{site.server_port}"
        for sandbox in ("bubblewrap", "landlock"):
            print(f"The proxy under {sandbox}")
            direct = times_under(scratch, host, "--sandbox", sandbox, "--allow-net", "client")
            proxied = times_under(scratch, host, "--sandbox", sandbox, "--allow-host", host)
            for way, (small, large) in proxied.items():
                direct_small, direct_large = direct[way]
                report(f"Added to a request, by {way}", f"{(small - direct_small) * 1000:.1f} ms")
                report(f"Carried by {way}", f"{MEGABYTES / large:.0f} MB/s, {direct_large / large:.0%} of direct")
        site.shutdown()
