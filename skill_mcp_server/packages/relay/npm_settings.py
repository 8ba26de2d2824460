"""Finds the operator's npm registries, and the logins for them."""

import base64
import json
import os
import re
from contextlib import suppress
from pathlib import Path

from skill_mcp_server.core.decoding import decode
from skill_mcp_server.core.service import QueryError
from skill_mcp_server.packages.node import Npm
from skill_mcp_server.packages.relay.downloads import Index

_LOGIN_LINE = re.compile(r"""^[ \t]*(//[^\s=]+|(?:@[^\s=]+:)?registry)[ \t]*=[ \t]*["']?([^\s"']*)""", re.MULTILINE)
_VARIABLE = re.compile(r"\$\{(\w+)\??\}")
_CONFIG_PREFIX = "npm_config_"


async def registries_of(npm: Npm) -> dict[str, Index]:
    """Returns the registry of each scope, such as `@company`, and under the empty name that of all other packages."""
    output = await npm.run(["config", "list", "--json", "--loglevel=silent"], cwd=Path(Path.home().anchor))
    settings = json.loads(output)
    # npm shows no login, nor an address that holds one, so those are read from where it says that its files are.
    logins = _logins_in([settings["globalconfig"], settings["userconfig"]])
    registries = {}
    for key, url in (logins | settings).items():
        scope, _, name = key.rpartition(":")
        if name == "registry" and isinstance(url, str):
            registry = Index.at(url)
            registries[scope] = registry._replace(
                authorization=registry.authorization or _authorization(registry.url, logins)
            )
    if "" not in registries:
        raise QueryError(403, "The server cannot tell which registry its npm uses.")
    return registries


def _logins_in(files: list[str]) -> dict[str, str]:
    """Returns the settings such as `//host/path/:_authToken`. The environment wins, and then the later file."""
    logins: dict[str, str] = {}
    for file in files:
        with suppress(OSError):
            text = _VARIABLE.sub(lambda name: os.environ.get(name[1], ""), decode(Path(file).read_bytes()).text)
            logins.update(_LOGIN_LINE.findall(text))
    for name, value in os.environ.items():
        if name.lower().startswith(f"{_CONFIG_PREFIX}//"):
            logins[name[len(_CONFIG_PREFIX) :]] = value
        elif name.lower() == f"{_CONFIG_PREFIX}registry":
            logins["registry"] = value
    return logins


def _authorization(url: str, logins: dict[str, str]) -> str:
    """Returns the header for the longest start of `url` that has a login, as npm does."""
    place = url.partition(":")[2]
    while len(place) > len("//"):
        if token := logins.get(f"{place}:_authToken"):
            return f"Bearer {token}"
        if encoded := logins.get(f"{place}:_auth"):
            return f"Basic {encoded}"
        if (user := logins.get(f"{place}:username")) and (password := logins.get(f"{place}:_password")):
            login = user.encode() + b":" + base64.b64decode(password)
            return f"Basic {base64.b64encode(login).decode()}"
        place = re.sub(r"([^/]+|/)$", "", place)  # This drops the last name of the path, or its last slash.
    return ""
