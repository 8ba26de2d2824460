import os
import shutil
from pathlib import Path

import pytest
from axe_playwright_python.async_playwright import Axe
from playwright.async_api import async_playwright, expect

from tests.support import PATIENCE, unavailable

_PROGRAMS = ("chromium", "chromium-browser", "google-chrome")
_ON_A_MAC = "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome"
expect.set_options(timeout=PATIENCE * 1000)


class Browser:
    """One tab of Chromium, which fails the test if a page breaks its own content security policy or has a bug."""

    def __init__(self, page):
        self.page = page
        self.faults = []
        page.on("pageerror", self.faults.append)
        page.on("console", lambda message: "Content Security" in message.text and self.faults.append(message.text))

    async def sign_in(self, session, page=""):
        origin = session.console.link_to("").removesuffix("/console/")
        await self.page.goto(session.console.sign_ins.one_time_link(origin, page))

    async def click(self, name, role="button"):
        await self.page.get_by_role(role, name=name).first.click()

    async def sees(self, text):
        await expect(self.page.locator("main")).to_contain_text(text)

    async def check(self, name):
        """Checks the page with axe, light and dark, and that it fits a phone. SCREENSHOTS names a folder for pictures."""
        await self.page.wait_for_load_state()
        for scheme, width in (("dark", 360), ("light", 1000)):
            await self.page.emulate_media(color_scheme=scheme)
            await self.page.set_viewport_size({"width": width, "height": 640})
            violations = (await Axe().run(self.page)).response["violations"]
            assert not [each for each in violations if each["impact"] in ("serious", "critical")]
            assert await self.page.evaluate("document.documentElement.scrollWidth") <= width
            if folder := os.environ.get("SCREENSHOTS"):
                await self.page.screenshot(path=Path(folder, f"{name}-{scheme}.png"), full_page=True)


@pytest.fixture
async def browser():
    program = next(filter(None, map(shutil.which, (*_PROGRAMS, _ON_A_MAC))), None) or unavailable(
        "there is no Chromium"
    )
    async with async_playwright() as playwright:
        # Nothing but loopback can be reached.
        rules = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost"
        chromium = await playwright.chromium.launch(executable_path=program, args=[rules, "--disable-quic"])
        browser = Browser(await (await chromium.new_context()).new_page())
        yield browser
        await chromium.close()
    assert not browser.faults
