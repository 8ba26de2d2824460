from tests.support import need, write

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
    assert image.mime_type == "image/png"
