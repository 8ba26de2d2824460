"""Starts Chrome, Edge or Chromium so that it works inside a sandbox."""

import os
import sys
from typing import NoReturn

from .programs import become

# Sandboxes do not nest, and there is no screen, keychain or graphics card in this one.
_FLAGS = """
    --no-sandbox  --disable-gpu  --disable-dev-shm-usage  --use-mock-keychain  --password-store=basic  --no-first-run
    --disable-background-networking  --disable-component-update  --disable-sync  --disable-crash-reporter
""".split()
# The browser calls these by itself. Sent past the proxy they fail quietly, and the user is not asked about them.
_OWN_HOSTS = """
    accounts.google.com  *.clients.google.com  clients?.google.com  update.googleapis.com
    optimizationguide-pa.googleapis.com  safebrowsing*.googleapis.com  mtalk.google.com  *.gvt1.com  edge.microsoft.com
    config.edge.skype.com  content-autofill.googleapis.com
""".split()
# Without this the browser would go past the proxy to localhost, where no grant of a single port could let it through.
_LOCALHOST_TOO = "<-loopback>"


def start(browser: str, arguments: list[str]) -> NoReturn:
    flags = list(_FLAGS)
    if not any(argument.startswith("--headless") for argument in arguments):
        flags.append("--headless")
    if proxy := os.environ.get("HTTPS_PROXY"):  # On macOS it would read the system's settings instead.
        flags.append(f"--proxy-server={proxy}")
        if "NO_PROXY" not in os.environ:
            flags.append(f"--proxy-bypass-list={';'.join([_LOCALHOST_TOO, *_OWN_HOSTS])}")
    if sys.platform == "linux" and (folder := os.environ.get("TMPDIR")):
        # It makes a socket there, whose path may be only about 100 characters long.
        descriptor = os.open(folder, os.O_RDONLY)
        os.set_inheritable(descriptor, True)
        os.environ["TMPDIR"] = f"/proc/{os.getpid()}/fd/{descriptor}"
    become([browser, *flags, *arguments])
