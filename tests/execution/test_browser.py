import pytest

from skill_mcp_server.permissions.rights import Host
from tests.support import http_server, need, write

pytestmark = pytest.mark.slow

SCREENSHOT = """
    import os
    from playwright.sync_api import sync_playwright
    with sync_playwright() as playwright:
        page = playwright.chromium.launch().new_page()
        page.goto(f"file://{os.getcwd()}/page.html")
        print(page.inner_text("p"))
        page.screenshot(path="page.png")
"""


async def test_a_playwright_script_gets_the_machines_browser(world, sandbox):
    need("chromium")
    write(world.workspace / "page.html", "<p></p><script>document.querySelector('p').append(6 * 7)</script>")
    world.skill("a", {"a.py": SCREENSHOT})
    async with world.serve(sandbox=sandbox) as session:
        text, image = (await session.call("run_skill_script", skill="a", script="a.py")).content
    assert text.text.startswith("exit code: 0\n42\n")
    assert "approve:" not in text.text
    assert "stderr:" not in text.text
    assert image.mime_type == "image/png"


VISIT = """
    import os, sys
    from playwright.sync_api import sync_playwright
    with sync_playwright() as playwright:
        page = playwright.chromium.launch().new_page()
        page.goto(sys.argv[1])
        print(page.inner_text("body"))
        page.screenshot(path=f"{os.environ['TMPDIR']}/page.png")
"""


async def test_the_browser_asks_for_one_port_of_localhost_and_its_temporary_picture_is_shown(world, sandbox):
    need("chromium")
    world.skill("a", {"a.py": VISIT})
    with http_server(lambda request: (200, b"<html>the bakery</html>")) as url:
        host = url.removeprefix("http://")
        arguments = {"skill": "a", "script": "a.py", "args": [url]}
        async with world.serve(sandbox=sandbox) as session:
            refused = await session.result("run_skill_script", arguments)
        async with world.serve(sandbox=sandbox, allow_host=[host]) as session:
            allowed = await session.result("run_skill_script", arguments)
    assert [denial.missing for denial in refused.denials] == [(Host(host),)]
    assert "the bakery" not in refused.text
    assert "the bakery" in allowed.text
    assert [image.mime_type for image in allowed.images] == ["image/png"]
