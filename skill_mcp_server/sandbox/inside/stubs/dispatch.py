"""Carries out one stub. Its arguments are the folder of the stubs, the path of uv, the command and its own."""

import os
import sys

from . import browser, node_installers, python_installers, system_installers
from .programs import ask_server, become, become_next

_START_PIP = os.path.join(os.path.dirname(os.path.dirname(__file__)), "clients", "start_pip.py")


def main() -> None:
    stubs, uv, name, *arguments = sys.argv[1:]
    if name in ("pip", "pip3"):
        become_next(["python", _START_PIP, *(word for word in arguments if word != "--user")], skipping=stubs)
    elif name in ("uv", "uvx", "pipx"):
        if sys.platform != "win32":
            os.environ["PATH"] += os.pathsep + os.path.join(stubs, "pythons")
        become([uv, *python_installers.uv_arguments(name, arguments)])
    elif name in ("npm", "pnpm", "yarn", "bun"):
        become_next(node_installers.command(name, arguments), skipping=stubs)
    elif name in ("brew", "apt", "apt-get"):
        system_installers.run(name, arguments, stubs=stubs)
    elif name == "sudo":
        become_next(system_installers.without_sudo(arguments), skipping=stubs)
    elif name.startswith(("chromium", "google-chrome")):
        browser.start(ask_server("programs/chromium"), arguments)
    else:
        become([ask_server(f"programs/{name}"), *arguments])
