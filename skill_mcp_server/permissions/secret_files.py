"""Knows the names of files that hold secrets. Inside a skill they are never listed, served or shown to its code."""

import re
from pathlib import Path

from skill_mcp_server.core.paths import plain_name, real

_SECRET_NAME = re.compile(
    r"""
      \.env(rc)? | \.env\.(?!(example|sample|template|dist)$).+ | .+\.env
    | \.git | \.git-credentials | \.ssh | \.aws | \.gnupg | \.netrc | \.npmrc | \.pypirc | \.secrets?
    | id_(rsa|dsa|ecdsa|ed25519)(_sk)? | .+\.(pem|key|p12|pfx|jks|keystore)
    | \.?(credentials|secrets?|token|client_secret.*|service[-_]account.*)\.(json|ya?ml|toml)
    """,
    re.VERBOSE | re.IGNORECASE,
)


def is_secret_file(name: str) -> bool:
    return any(_SECRET_NAME.fullmatch(spelling) for spelling in {name, plain_name(name)})


def is_programs_own(path: Path) -> bool:
    """Says whether a real path is where the user's programs keep their settings, and not their documents."""
    home = real(Path.home())
    if home not in path.parents:
        return False
    first, *rest = path.relative_to(home).parts
    if first.casefold() == "library":  # macOS keeps iCloud Drive, Dropbox and OneDrive there too.
        return not rest or rest[0] not in ("Mobile Documents", "CloudStorage")
    return first.startswith(".") or first.casefold() == "appdata"
