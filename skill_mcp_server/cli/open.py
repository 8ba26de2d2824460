"""Defines the `open` command."""

import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from typing import Any

import anyio
import click

from skill_mcp_server.app import open_app
from skill_mcp_server.cli.logs import mask_in_logs
from skill_mcp_server.cli.options import SettingsCommand, with_settings
from skill_mcp_server.config.settings import Settings
from skill_mcp_server.console.listener import listening
from skill_mcp_server.console.sign_in import PREFIX, SECRET_SECONDS
from skill_mcp_server.core.errors import Error, SettingsError
from skill_mcp_server.upkeep import keeping_up

_OPENED = "opened"


@click.command("open", cls=SettingsCommand)
@click.option("--print", "only_print", is_flag=True, help="Print a link that signs in once, and open nothing.")
@click.option("--foreground", is_flag=True, hidden=True)
@with_settings(new_config_ok=True, sees_hosts=True)
def command(settings: Settings, only_print: bool, foreground: bool) -> None:
    """Open the console in your browser, signed in: requests, permissions, skills, files and activity."""
    if settings.no_console:
        raise SettingsError("The console is turned off by the setting no-console.")
    if foreground:
        anyio.run(_serve, settings, only_print)
        return

    process_id, answer = _start_in_background()
    minutes = SECRET_SECONDS // 60
    click.echo(f"The console (process {process_id}) stops {minutes} minutes after its last page is closed.", err=True)
    if answer == _OPENED:
        click.echo("Opened the console in your browser. If nothing appears, run this again with --print.")
        return
    if not only_print:
        click.echo("No browser could be opened. Follow this link, which signs in once:", err=True)
    click.echo(answer)


def _start_in_background() -> tuple[int, str]:
    """Runs this command again as a process that outlives the terminal. Returns its id, and the line that it prints."""
    options: dict[str, Any] = {"start_new_session": True}
    if sys.platform == "win32":
        options = {"creationflags": subprocess.CREATE_NO_WINDOW}
    argv = [sys.executable, "-P", "-m", "skill_mcp_server", "open", "--foreground", *sys.argv[2:]]
    with tempfile.TemporaryFile() as log:
        process = subprocess.Popen(argv, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=log, **options)
        assert process.stdout is not None
        answer = process.stdout.readline().decode().strip()
        if not answer:
            process.wait()
            log.seek(0)
            cause = log.read().decode(errors="replace").rpartition("error: ")[2].strip()
            raise Error(f"The console did not start. {cause}")
    return process.pid, answer


async def _serve(settings: Settings, only_print: bool) -> None:
    # The console calls no tool, so it needs neither other servers nor the operator's hooks.
    settings = replace(settings, upstream=None, hooks=None)
    async with open_app(settings, wait_for_vectors=False) as app:
        mask_in_logs(app.grants.mask)
        async with keeping_up(app, tools_listed=anyio.Event()), listening(app) as console:
            link = console.link_to("")
            if link is None:
                return
            origin, sign_ins = link.removesuffix(PREFIX), console.sign_ins
            if not only_print and await sign_ins.open_browser(origin, ""):
                click.echo(_OPENED)
            else:
                click.echo(sign_ins.one_time_link(origin, ""))
            while (left := sign_ins.last_used_at + SECRET_SECONDS - time.monotonic()) > 0:  # noqa: ASYNC110
                await anyio.sleep(left)
