"""Plays files in the console, and downloads folders."""

import io
import os
import tracemalloc
import wave
import zipfile

import pytest
from playwright.async_api import expect

from skill_mcp_server.core import limits
from skill_mcp_server.core.errors import Error
from skill_mcp_server.management.folder_zip import FolderZip
from skill_mcp_server.management.workspace_files import WorkspaceFiles
from skill_mcp_server.permissions.caller import LOCAL_USER
from skill_mcp_server.permissions.protected_paths import ProtectedPaths
from skill_mcp_server.state.workspaces import Workspace
from tests.support import write

# Chromium records one frame of a canvas, so that no encoder has to be installed.
RECORD_A_VIDEO = """async () => {
    const canvas = Object.assign(document.createElement("canvas"), {width: 320, height: 180});
    const pen = canvas.getContext("2d");
    const recorder = new MediaRecorder(canvas.captureStream(), {mimeType: "video/webm"});
    const pieces = [];
    recorder.ondataavailable = (event) => pieces.push(event.data);
    recorder.start(10);
    while (new Blob(pieces).size < 500) {
        pen.fillStyle = `hsl(${Math.random() * 360} 60% 50%)`;
        pen.fillRect(0, 0, 320, 180);
        await new Promise(requestAnimationFrame);
    }
    await new Promise((resolve) => { recorder.onstop = resolve; recorder.stop(); });
    return [...new Uint8Array(await new Blob(pieces).arrayBuffer())];
}"""


def silence(seconds):
    data = io.BytesIO()
    with wave.open(data, "wb") as sound:
        sound.setparams((1, 2, 8000, 0, "NONE", ""))
        sound.writeframes(bytes(16_000 * seconds))
    return data.getvalue()


def zip_of(world, path, **flags):
    settings = world.settings(**flags)
    files = WorkspaceFiles(
        workspace=Workspace.of(LOCAL_USER, settings),
        protected_paths=ProtectedPaths(settings),
        snapshot=world.scan(),
        read_only=False,
    )
    return FolderZip(files, files.locate(path))


def contents(data):
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        return {name: archive.read(name).decode() for name in archive.namelist()}


async def test_video_and_audio_play_and_can_be_sought(browser, world):
    page = browser.page
    write(world.workspace / "year.webm", bytes(await page.evaluate(RECORD_A_VIDEO)))
    sound = write(world.workspace / "talk.WAV", silence(2)).read_bytes()
    async with world.serve() as session:
        await browser.sign_in(session, "files")
        files = page.url
        await page.goto(f"{files}?path=year.webm")
        await expect(page.locator("video")).to_have_js_property("videoWidth", 320)
        await browser.check("file-video")
        await page.goto(f"{files}?path=talk.WAV")
        await expect(page.locator("audio")).to_have_js_property("duration", 2)
        assert await page.locator("audio").evaluate("player => player.seekable.end(0)") == 2

        for asked, status, body in [
            ("bytes=8-11", 206, b"WAVE"),
            ("bytes=40-999999", 206, sound[40:]),
            ("bytes=999999-", 200, sound),
            ("bytes=0-1,4-5", 200, sound),
        ]:
            answer = await page.request.get(f"{files}/download?path=talk.WAV", headers={"range": asked})
            assert (answer.status, await answer.body()) == (status, body)
            assert answer.headers["content-disposition"].startswith("attachment")


async def test_a_web_page_stays_text_and_comes_with_its_folder(browser, world):
    source = "<script>document.title = 'ran'</script><img src=frames/1.png>"
    write(world.workspace / "année/report.html", source)
    write(world.workspace / "année/frames/1.png", "a picture")
    page = browser.page

    async def downloaded(link):
        async with page.expect_download() as download:
            await browser.click(link, role="link")
        saved = await download.value
        return saved.suggested_filename, contents((await saved.path()).read_bytes())

    whole = {"année/": "", "année/report.html": source, "année/frames/": "", "année/frames/1.png": "a picture"}
    async with world.serve() as session:
        await browser.sign_in(session, "files")
        await browser.sees("A zip holds up to 10,000 items and 1 GiB")
        assert await downloaded("Download zip année") == ("année.zip", whole)
        assert "workspace/année/report.html" in (await downloaded("Download this folder"))[1]
        await browser.click("année", role="link")
        await browser.click("report.html", role="link")
        await browser.sees("To see the page, download it and open it.")
        await browser.sees(source)
        await browser.check("file-html")
        assert await downloaded("Download its folder") == ("année.zip", whole)
        answer = await page.request.get(page.url.replace("files?", "files/download?"))
        assert answer.headers["content-type"] == "application/octet-stream"


def test_a_zip_names_all_that_it_leaves_out(world):
    folder = world.workspace / "out"
    private = write(world.home / "private/a.txt", "PRIVATE")
    for name in (".env", ".git/config", ".notes", "tls.pem", "own.toml", "..\\up.txt"):
        write(folder / name, "# PRIVATE")
    for name in ("old.txt", "gone.txt", "swapped/a.txt"):
        os.utime(write(folder / name, "text"), (0, 0))
    (folder / "link").symlink_to(private.parent)
    os.mkfifo(folder / "pipe")

    archive = zip_of(world, "out", config=str(folder / "own.toml"))
    (folder / "gone.txt").unlink()
    (folder / "swapped").rename(world.root / "away")
    (folder / "swapped").symlink_to(private.parent)
    packed = contents(b"".join(archive.chunks()))

    note = packed.pop("out - left out.txt")
    assert packed == {"out/": "", "out/old.txt": "text", "out/swapped/": ""}
    for name in (
        ".env",
        ".git",
        ".notes",
        "tls.pem",
        "own.toml",
        "up.txt",
        "link",
        "pipe",
        "gone.txt",
        "swapped/a.txt",
    ):
        assert f"{name}: it " in note
    for path, refusal in (("out/link", "leads out"), ("out/.git", "may hold keys")):
        with pytest.raises(Error, match=refusal):
            zip_of(world, path)


def test_a_zip_has_limits_and_is_never_in_memory(world, monkeypatch):
    large = write(world.workspace / "out/large", os.urandom(12 * limits.MIB))
    archive = zip_of(world, "out")
    tracemalloc.start()
    try:
        assert sum(map(len, archive.chunks())) > 12 * limits.MIB
        assert tracemalloc.get_traced_memory()[1] < 8 * limits.MIB
    finally:
        tracemalloc.stop()

    archive = zip_of(world, "out")
    os.truncate(large, limits.UPLOAD_BYTES + 1)
    assert "out/large: the folder has grown" in contents(b"".join(archive.chunks()))["out - left out.txt"]
    with pytest.raises(Error, match="over the limit of 10,000 items and 1 GiB"):
        zip_of(world, "out")
    os.truncate(large, 0)
    monkeypatch.setattr(limits, "ARCHIVE_ENTRIES", 1)
    with pytest.raises(Error, match="over the limit"):
        zip_of(world, "")
