"""Starts the real command with some of its long waits and large limits made small.

The first argument is JSON: the new values, each under a name such as `core.limits.UPLOAD_BYTES`.
"""

import json
import sys

import pytest

from skill_mcp_server.cli import main

if __name__ == "__main__":
    for name, value in json.loads(sys.argv.pop(1)).items():
        pytest.MonkeyPatch().setattr(f"skill_mcp_server.{name}", value)
    main()
