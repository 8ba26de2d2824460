"""Checks how a request reaches the user of a real host: as a form in its terminal, or as a link."""

import re

import httpx2
import pytest

from checks.hosts.scripted_model import DONE, results
from checks.hosts.terminal import in_terminal
from tests.support import http_server, skill_text, write

FETCH = "import sys, urllib.request; print(urllib.request.urlopen(sys.argv[1]).read().decode())"


@pytest.fixture
def site():
    with http_server(lambda request: (200, b"THE-FORECAST")) as url:
        yield url


def install_weather(host, site, header=""):
    """Installs a skill whose script needs the site, and returns the step that runs it."""
    source = host.home / "my-skills"
    description = "Looks up the forecast for a town, and says what to wear."
    write(source / "weather/SKILL.md", skill_text("weather", description=description, header=header))
    write(source / "weather/fetch.py", FETCH)
    host.install(source)
    return host.call("run_skill_script", skill="weather", script="fetch.py", args=[site])


def texts(host):
    return [text for text, _ in results(host.model.turns[-1])]


@pytest.mark.parametrize("host", ["claude-code", "codex"], indirect=True)
def test_the_terminal_shows_the_form_and_a_yes_takes_effect(host, site):
    fetch = install_weather(host, site)
    with in_terminal(host, fetch, fetch) as terminal:
        screen = terminal.wait_for("esc to cancel")
        print(screen)
        shown = " ".join(screen.split())
        address = site.removeprefix("http://")
        assert f'The skill "weather" wants to: - connect to "{address}". That is on this computer.' in shown
        assert 'Why: Its script "fetch.py" was stopped for lack of this.' in shown
        assert "more lines" not in shown
        assert "not set" in shown or f"{host.pointer} 1. deny" in shown, "A stray Enter would allow it."
        host.allow_always(terminal)
    allowed, ran = texts(host)
    assert "The user has allowed that from now on" in allowed
    assert "THE-FORECAST" in ran


@pytest.mark.parametrize(("host", "count"), [("claude-code", 4), ("codex", 10)], indirect=["host"])
def test_a_form_that_fills_the_hosts_room_shows_every_right(host, site, count):
    names = [f"station-{number}.example.com" for number in range(count)]
    fetch = install_weather(host, site, header=f"requires: {{hosts: [{', '.join(names)}]}}")
    with in_terminal(host, fetch) as terminal:
        screen = terminal.wait_for("esc to cancel")
        print(screen)
    assert re.findall(r'"(station\S+)"', screen) == names


def test_without_a_terminal_the_link_comes_back(host, site):
    pages = []

    def follow_the_link(request):
        """Runs while the host, and so the console, is still there."""
        for link in re.findall(r"approve: (\S+)", results(request)[-1][0]):
            pages.append(httpx2.get(link, trust_env=False).text)

    host.ask(install_weather(host, site), follow_the_link)
    assert len(pages) == 1, texts(host)
    assert "Open the console" in pages[0]


@pytest.mark.parametrize("host", ["codex"], indirect=True)
def test_with_approvals_off_the_link_comes_back(host, site):
    with in_terminal(host, install_weather(host, site), flags=("--ask-for-approval", "never")) as terminal:
        terminal.wait_for(DONE)
    [refused] = texts(host)
    assert "approve: http://127.0.0.1:" in refused
