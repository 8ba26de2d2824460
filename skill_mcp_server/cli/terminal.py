"""Talks to the person at the terminal."""

import json
import shutil
import sys

import click

from skill_mcp_server.core.progress import Progress
from skill_mcp_server.core.text import printable

_WIDTH_OF_A_PIPE = 200


class Terminal:
    """Is the terminal's `Dialogue`. Only results go to stdout, so that a program can read them."""

    def say(self, text: str) -> None:
        click.echo(text)

    def remark(self, text: str) -> None:
        click.echo(printable(text), err=True)

    def confirm(self, question: str) -> bool:
        return sys.stdin.isatty() and click.confirm(question, err=True)


class ShownProgress(Progress):
    """Shows each download on stderr."""

    def announce(self, status: str) -> None:
        super().announce(status)
        click.echo(f"{printable(self.status)}…", err=True)


def print_json(value: object) -> None:
    click.echo(json.dumps(value, indent=2, ensure_ascii=False))


def line_width() -> int:
    return shutil.get_terminal_size().columns if sys.stdout.isatty() else _WIDTH_OF_A_PIPE
