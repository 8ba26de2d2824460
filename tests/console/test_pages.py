"""Uses each page of the console in Chromium."""

import os
import re
import sqlite3
import struct
import time
import zlib
from contextlib import closing

import anyio
from playwright.async_api import expect

from skill_mcp_server.config.commands import own_command, shell_line
from skill_mcp_server.core import limits
from tests.support import PATIENCE, Beacon, http_server, write

FORECAST = """
    import os, urllib.request
    request = urllib.request.Request("{url}/today", headers={{"X-Key": os.environ["WEATHER_API_KEY"]}})
    print(urllib.request.urlopen(request).read().decode())
"""
HOSTILE = """
# Title
<script>document.title = 'ran'</script> <img src=x onerror="document.title = 'ran'">

[click](javascript:document.title='ran') ![pixel](http://127.0.0.1:9/pixel.png) [the guide](references/guide.md)

| a | b |
|--:|---|
| 1 | 2 |
"""


def png(width=40, height=30):
    def chunk(kind, data):
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    head = chunk(b"IHDR", struct.pack(">IIBBBBB", width, height, 8, 2, 0, 0, 0))
    rows = (b"\0" + b"\x30\x90\xc0" * width) * height
    return b"\x89PNG\r\n\x1a\n" + head + chunk(b"IDAT", zlib.compress(rows)) + chunk(b"IEND", b"")


async def test_from_a_refused_run_to_a_yes_a_key_and_a_working_run(browser, world, monkeypatch):
    # The installed server opens "the user's browser", which passes what it was given on to this test.
    opened = world.root / "opened"
    os.mkfifo(opened)
    stand_in = write(world.root / "browser", f'#!/bin/sh\nprintf %s "$1" > "{opened}"')
    stand_in.chmod(0o755)
    monkeypatch.setenv("BROWSER", str(stand_in))
    run = {"skill": "weather", "script": "forecast.py"}
    page = browser.page

    with http_server(lambda request: (200, b"sunny" if request.headers["X-Key"] == "k3y-of-mine" else b"no")) as url:
        description = "Gives the forecast for a city, for up to ten days."
        world.skill("weather", {"forecast.py": FORECAST.format(url=url)}, description=description)
        async with world.launch(world.skills) as session:
            link = re.search(r"^approve: (\S+)$", await session.fails("run_skill_script", **run), re.MULTILINE)[1]
            await page.goto(link)
            assert "weather" not in await page.content()
            await browser.check("entrance")
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(browser.click, "Open the console")
                private_file = await anyio.Path(opened).read_text()
            await browser.sees("open in a new tab")
            await browser.sees(shell_line([*own_command(), "open", "--print"]))
            await browser.check("entrance-opened")
            assert "secret" not in private_file
            await page.goto(private_file, wait_until="commit")

            await browser.sees('The skill "weather" wants to')
            await browser.check("request")
            await page.get_by_label("WEATHER_API_KEY").fill("k3y-of-mine")
            await page.keyboard.press("Tab")  # The link to the skill comes first, and then "Allow once".
            await page.keyboard.press("Tab")
            await page.keyboard.press("Tab")
            await page.keyboard.press("Enter")
            await browser.sees("Allowed from now on")
            assert await session.ok("run_skill_script", **run) == "exit code: 0\nsunny"
            assert not list(world.settings().state_dir.glob("sign-in/*"))

            await page.goto(link)  # Now the bare link is enough.
            await browser.sees("You have answered this")
            await browser.click("Permissions", role="link")
            await browser.sees("WEATHER_API_KEY")
            assert "k3y" not in await page.content()
            await browser.check("permissions")
            await browser.click("Revoke WEATHER_API_KEY")
            await browser.sees("Taken back")
            assert "approve: " in await session.fails("run_skill_script", **run)
        await browser.sees("This console has stopped")
        await expect(page.locator("#stopped")).to_be_visible()


async def test_a_stored_key_is_changed_and_never_shown(browser, world):
    world.skill("shop", {"a.py": "import os; print(os.environ['SHOP_KEY'], len(os.environ['SHOP_KEY']))"})
    world.run("grant", "shop", "--env", "SHOP_KEY", "--net", "--skills", world.skills, stdin="old-k3y")
    page = browser.page
    async with world.serve() as session:

        async def change(value):
            await page.get_by_label("New value of SHOP_KEY").fill(value)
            await browser.click("Save")

        assert (await session.ok("run_skill_script", skill="shop", script="a.py")).endswith("* 7")
        await browser.sign_in(session, "permissions")
        permissions = page.url
        await page.get_by_text("Change SHOP_KEY").click()
        await browser.check("permissions-key")
        await change(" the-new-k3y ")
        await browser.sees("Changed SHOP_KEY.")
        assert "k3y" not in page.url + await page.content()
        assert (await session.ok("run_skill_script", skill="shop", script="a.py")).endswith("* 11")

        await page.get_by_text("Change SHOP_KEY").click()
        await change("  ")
        await browser.sees("That cannot be a key")

        await page.goto(permissions)
        world.run("grant", "shop", "--revoke", "--env", "SHOP_KEY", "--skills", world.skills)
        await page.get_by_text("Change SHOP_KEY").click()
        await change("another-k3y")
        await browser.sees("That key has been taken back")
    assert "SHOP_KEY" not in world.settings().config.read_text()


async def test_requests_arrive_by_themselves_and_an_answer_can_be_changed(browser, world):
    document = write(world.home / "Documents/a.txt", "the text")
    async with world.serve(allow_net=["trusted-*"]) as session:
        await browser.sign_in(session)
        await browser.sees("Nothing is waiting for you")
        await browser.check("requests-empty")
        await session.fails("read_workspace_file", path=str(document))
        await browser.sees(f"Read your files at {document.parent}")

        await browser.click("Deny")
        await browser.sees("Answered in the last day")
        await browser.check("requests-answered")
        assert "has denied" in await session.fails("read_workspace_file", path=str(document))
        await browser.click("The AI model", role="link")
        await browser.click("Allow once")
        await browser.sees("Allowed once. Go back")

        await browser.click("Permissions", role="link")
        await browser.sees("--allow-net trusted-*")
        await browser.click("Revoke the next call")
        await browser.sees("Taken back")
        await session.fails("read_workspace_file", path=str(document))


async def test_skills_are_searched_and_read_and_stay_text(browser, world):
    files = {"references/guide.md": "<b>The guide</b>", ".env": "KEY=1", "a.svg": "<svg onload='alert(1)'/>"}
    header = "requires: {env: [SHOP_KEY], bins: [no-such-program]}"
    world.skill("invoices", files, description="Sorts <i>receipts</i> by month.", body=HOSTILE, header=header)
    world.skill("slides", description="Makes a deck from notes.")
    write(world.skills / "broken/SKILL.md", b"\0\1\2")
    page = browser.page
    async with world.serve() as session:
        await browser.sign_in(session, "skills")
        await browser.sees("2 skills")
        await browser.check("skills")
        await browser.click("1 problem", role="link")
        await browser.sees("broken/SKILL.md")
        await browser.check("problems")

        await browser.click("Skills", role="link")
        await page.get_by_role("searchbox").fill("receipts")
        await page.keyboard.press("Enter")
        await browser.sees("1 skill found")
        await browser.click("invoices", role="link")
        for text in ("Sorts <i>receipts</i>", "<script>document.title", "SHOP_KEY", "Not installed"):
            await browser.sees(text)
        assert await page.locator("main script, main img, main [href^=javascript]").count() == 0
        await browser.check("skill")

        skill_page = page.url
        await browser.click("the guide", role="link")
        await browser.sees("<b>The guide</b>")
        for path, refusal in ((".env", "never served"), ("../slides/SKILL.md", "leaves the skill")):
            await page.goto(f"{skill_page}/file?path={path}")
            await browser.sees(refusal)
        svg = await page.request.get(f"{skill_page}/download?path=a.svg")
        assert svg.headers["content-type"] == "application/octet-stream"


async def test_files_go_up_and_down_and_none_is_overwritten(browser, world):
    page = browser.page
    async with world.serve() as session:
        await browser.sign_in(session, "files")
        await browser.sees("No files here yet")
        write(world.workspace / "année #1.txt", "mine")
        (world.workspace / "out").symlink_to(write(world.home / "private.txt", "private"))
        write(world.workspace / "drafts/a.md", "a")
        uploads = {"année #1.txt": b"<h1>new</h1>", "chart.png": png()}
        await page.set_input_files("#file", [{"name": n, "mimeType": "x/y", "buffer": b} for n, b in uploads.items()])
        await browser.sees("Added année #1 (2).txt, chart.png. année #1.txt was already there")
        assert (world.workspace / "année #1.txt").read_text() == "mine"
        await browser.check("files")

        async with page.expect_download() as download:
            await browser.click("Download année #1 (2).txt", role="link")
        assert (await download.value).suggested_filename == "année #1 (2).txt"
        assert (await (await download.value).path()).read_bytes() == b"<h1>new</h1>"
        await page.get_by_role("link", name="chart.png", exact=True).click()
        await expect(page.get_by_alt_text("chart.png")).to_have_js_property("naturalWidth", 40)
        await browser.check("file")

        await browser.click("Files", role="link")
        await page.set_input_files("#file", {"name": ".mcp.json", "mimeType": "x/y", "buffer": b"{}"})
        await browser.sees("Nothing was added")
        await browser.click("Files", role="link")
        await page.get_by_role("link", name="out", exact=True).click()
        await browser.sees("leads out of the workspace")


async def test_activity_shows_use_errors_lessons_and_jobs(browser, world, monkeypatch):
    world.skill(
        "slides", {"fail.sh": "echo 'no <template>' >&2; exit 1", "wait.sh": "exec 3> beacon; echo lit >&3; sleep 999"}
    )
    async with world.serve(feedback=True) as session:
        await browser.sign_in(session, "activity")
        await browser.sees("No skill has been used")
        with session.app.records.database.transaction() as connection:
            for days in (2, 2, 2, 9, 9, 40):
                row = (time.time() - days * 86400, "slides", None, "load_skill", "fixed", "ok", 0.1, True)
                connection.exec_driver_sql("INSERT INTO calls VALUES (?, ?, ?, ?, ?, ?, ?, ?)", row)
        await session.fails("run_skill_script", skill="slides", script="fail.sh")
        await session.ok("report_skill_outcome", skill="slides", outcome="corrected", note="Use the wide layout.")
        monkeypatch.setattr(limits, "JOB_AFTER_SECONDS", 0.2)
        beacon = Beacon(world.workspace / "beacon")
        await session.ok("run_skill_script", skill="slides", script="wait.sh")
        await beacon.lit()

        with anyio.fail_after(PATIENCE):  # Calls are recorded in batches.
            while "7 calls" not in await browser.page.inner_text("main"):
                await browser.page.reload()
        for text in ("1 failure", "no <template>", "Use the wide layout.", "Running now"):
            await browser.sees(text)
        assert await browser.page.locator(".calls rect:not(.none)").count() == 3
        await browser.check("activity")
        await browser.click("Stop")
        await beacon.dark()
    with closing(sqlite3.connect(world.settings().state_dir / "usage.sqlite3")) as connection:
        assert "template" not in "".join(connection.iterdump())


async def test_a_skills_own_server_is_sent_no_cookie_and_cannot_post_or_frame(browser, world):
    cookies = []

    def answer(request):
        cookies.append(request.headers["Cookie"])
        return 200, b"<!doctype html><p>A skill's page"

    document = write(world.home / "Documents/a.txt", "")
    page = browser.page
    with http_server(answer) as url:
        async with world.serve() as session:
            link = re.search(r"approve: (\S+)", await session.fails("read_workspace_file", path=str(document)))[1]
            await browser.sign_in(session, link.partition("/console/")[2])
            signed_in = page.url
            await page.goto(f"{url}/console/{link.partition('/console/')[2]}")
            assert set(cookies) == {None}

            # Even if it learnt the session's address, that would not be enough.
            form = f'<form method=post action="{signed_in}"><button name=decision value=always>Win</button></form>'
            await page.set_content(f'{form}<iframe src="{signed_in}"></iframe>')
            assert "wants to" not in await page.frames[1].content()
            browser.faults.clear()
            await browser.click("Win")
            await expect(page.locator("body")).to_contain_text("only from its own pages")
            assert session.app.records.requests.all()[0].is_waiting
