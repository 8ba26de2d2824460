import hashlib
import io
import json
import tarfile
from contextlib import closing, contextmanager
from http.server import BaseHTTPRequestHandler
from ipaddress import ip_address

import pytest

from skill_mcp_server.core import limits
from skill_mcp_server.core.destinations import Destination, HostRule
from skill_mcp_server.core.progress import Progress
from skill_mcp_server.sandbox.network.decision import DownloadAccess, RefusedError
from skill_mcp_server.sandbox.network.download_proxy import DownloadProxy
from skill_mcp_server.sources.downloads import Downloader
from skill_mcp_server.sources.repositories import fetch_without_git
from skill_mcp_server.sources.spellings import read_address
from tests.library.conftest import lock_of
from tests.support import git, pack, running, skill_text, write

INDEX = "/.well-known/agent-skills/index.json"


@contextmanager
def site(pages):
    """Serves bytes by path. A text is where that path, and all below it, redirects to. Yields the URL and the visits."""
    visits = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            visits.append(self.path)
            path = self.path.partition("?")[0]
            page = pages.get(path)
            for start, target in pages.items():
                if isinstance(target, str) and path.startswith(start):
                    page = target + self.path.removeprefix(start)
            self.send_response(404 if page is None else 302 if isinstance(page, str) else 200)
            if isinstance(page, str):
                self.send_header("Location", page)
            self.end_headers()
            self.wfile.write(page if isinstance(page, bytes) else b"")

        def log_message(self, *_):
            pass

    with running(Handler) as url:
        yield url, visits


def tarball(files):
    data = io.BytesIO()
    with tarfile.open(fileobj=data, mode="w:gz", compresslevel=1) as archive:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return data.getvalue()


def listed(name, kind, url, data):
    return {"name": name, "type": kind, "url": url, "digest": f"sha256:{hashlib.sha256(data).hexdigest()}"}


def index_of(*entries):
    return json.dumps({"$schema": "0.2.0", "skills": entries}).encode()


def test_an_index_an_archive_and_a_single_file(world, library):
    one, two = skill_text("one"), tarball({"./SKILL.md": skill_text("two"), "./a.py": b""})
    entries = [listed("one", "skill-md", "one/SKILL.md", one), listed("two", "archive", "/two", two)]
    pages = {
        "/": b"<!DOCTYPE html>",
        INDEX: index_of(*entries, {"name": "odd", "type": "container"}),
        "/.well-known/agent-skills/one/SKILL.md": one,
        "/two": two,
        "/old/.well-known/skills/index.json": b'{"skills": [{"name": "old", "files": ["SKILL.md", "a/b.md"]}]}',
        "/old/.well-known/skills/old/SKILL.md": skill_text("old"),
        "/old/.well-known/skills/old/a/b.md": b"b",
        "/download": pack(world.root / "a.zip", {"top/zipped/SKILL.md": skill_text("zipped")}).read_bytes(),
        "/moved": "/plain/SKILL.md",
        "/plain/SKILL.md": skill_text("plain"),
    }
    with site(pages) as (url, _visits):
        assert 'its type "container" is unknown' in world.run("add", url, "--yes").stdout
        for path in ("/old", "/download", "/moved"):
            world.run("add", url + path, "--yes")
        assert set(world.scan().skills) == {"one", "two", "old", "zipped", "plain"}
        assert lock_of(library)["two"]["digest"] == entries[1]["digest"]
        world.run("update", "--check")

        pages["/plain/SKILL.md"] = skill_text("plain", body="changed")
        assert "+changed" in world.run("update", "--check", status=1).stdout
        (library / "plain").rename(world.root / "plain")
        assert "does not have what the lock pins" in world.run("prepare", "--skills", world.skills, status=1).stderr


@pytest.mark.parametrize(
    ("pages", "cause"),
    [
        ({INDEX: index_of(listed("a", "skill-md", "/a", b"other")), "/a": skill_text("a")}, "but the index says"),
        ({INDEX: index_of(listed("a", "skill-md", "file:///etc/hostname", b""))}, "is not on the web"),
        ({"/": "file:///etc/hostname#"}, "is not on the web"),
        ({"/": tarball({"../SKILL.md": b"x"})}, "leaves the archive"),
        ({"/": tarball({"SKILL.md": b"x" * 99_999})[:-40]}, "is damaged"),
        ({}, "is neither an archive"),
    ],
)
def test_a_bad_download_is_named_and_changes_nothing(world, library, pages, cause):
    with site(pages) as (url, _visits):
        assert cause in world.run("add", url, "--yes", status=1).stderr
    assert not library.exists()


def test_a_file_that_was_appended_to_a_tarball_replaces_the_first(world, library):
    with tarfile.open(world.root / "a.tar", "w") as archive:
        for body in ("The first version.", "The second version."):
            archive.add(write(world.root / "SKILL.md", skill_text("a", body=body)), "a/SKILL.md")
    world.run("add", "a.tar", "--yes")
    assert "second" in (library / "a/SKILL.md").read_text()


def test_a_named_skill_is_told_what_it_lacks_and_not_what_others_do(world):
    files = {f"pdf-tools/{number}/.git": b"" for number in range(12)}
    files |= {"pdf-tools/SKILL.md": skill_text("pdf-tools"), "pdf/SKILL.md": skill_text("pdf"), "pdf/.git": b""}
    write(world.root / "a.tgz", tarball(files))
    shown = world.run("add", "a.tgz", "--skill", "pdf", status=1).stdout
    assert "pdf/.git: This is passed over" in shown
    assert "pdf-tools" not in shown
    assert "such remarks on 3 more files" in world.run("add", "a.tgz", status=1).stdout


def test_a_text_that_starts_like_a_zip_is_text(world, library):
    write(world.root / "pki.md", "PKI certificates are renewed like this.")
    world.run("add", "pki.md", "--yes")
    assert set(lock_of(library)) == {"pki"}


def test_an_archive_past_the_limits_is_refused(world):
    (world.root / "many.tgz").write_bytes(tarball({str(number): b"" for number in range(limits.ARCHIVE_ENTRIES + 1)}))
    assert "limit of 10,000 entries" in world.run("add", "many.tgz", "--yes", status=1).stderr


@pytest.mark.parametrize("path", ["/a.zip", "/r.git", "/site"])
def test_neither_a_redirect_nor_an_index_leads_to_a_private_address(world, monkeypatch, path):
    monkeypatch.setenv("no_proxy", "*")
    with site({}) as (private, visits):
        index = index_of(listed("a", "skill-md", f"{private}/a", b""))
        with site({"/a.zip": private, "/r.git": private, f"/site{INDEX}": index}) as (url, _visits):
            assert "leads to the private address" in world.run("add", url + path, "--yes", status=1).stderr
    assert not visits


@pytest.mark.parametrize(
    ("host", "address", "is_allowed"),
    [
        ("other.example", "93.184.216.34", True),
        ("other.example", "10.0.0.5", False),
        ("agreed.example", "10.0.0.5", True),
        ("agreed.example", "127.0.0.1", False),
        ("agreed.example", "169.254.169.254", False),
    ],
)
def test_only_the_agreed_host_may_be_private(host, address, is_allowed):
    access = DownloadAccess(rules=(HostRule("agreed.example"),), is_own_port=lambda address, port: False)
    try:
        usable = access.usable(Destination(host, 443), [ip_address(address)])
    except RefusedError:
        usable = []
    assert bool(usable) == is_allowed


@pytest.mark.anyio
async def test_an_address_from_a_model_is_not_fetched_unasked(world):
    with site({"/a.md": skill_text("a")}) as (url, visits):
        async with world.serve() as session:
            for _ in range(2):
                assert "Nothing has been fetched" in await session.fails("add_skills", source=f"{url}/a.md")
    assert not visits


def test_a_browser_link_whose_ref_holds_a_slash(world, remote, library):
    git(remote.folder, "branch", "feature/x")
    git(remote.folder, "config", "--global", f"url.{remote.url}.insteadOf", "https://github.com/o/r")
    world.run("add", "https://github.com/o/r/blob/feature/x/skills/beta/SKILL.md", "--yes")
    assert {name: entry["source"] for name, entry in lock_of(library).items()} == {
        "beta": "git+https://github.com/o/r@feature/x"
    }


def test_without_git_githubs_archive_gives_the_files_and_the_commit(world, remote):
    git(remote.folder, "archive", "--prefix=r-main/", "-o", world.root / "r.tar.gz", "HEAD")

    class FromLoopback(Downloader):
        def get(self, asked, target):
            return super().get(asked.replace("https://github.com", url), target)

    with (
        site({"/o/r/archive/a/b.tar.gz": (world.root / "r.tar.gz").read_bytes()}) as (url, _visits),
        closing(DownloadProxy(url)) as proxy,
        closing(FromLoopback(proxy.url, Progress())) as downloader,
    ):
        address = read_address("https://github.com/o/r/tree/a/b/skills", base=world.root)
        fetched = fetch_without_git(address, world.root, downloader)
    assert (fetched.commit, fetched.folder) == (git(remote.folder, "rev-parse", "HEAD"), "skills")
    assert (fetched.root / "skills/alpha/run.sh").read_text() == "echo first"
