"""Starts the server with what the user chose in Claude Desktop's settings for this extension."""

import argparse
import sys

from skill_mcp_server.cli import main

# Claude Desktop gives a list of folders as separate arguments, so one flag has to take them all.
parser = argparse.ArgumentParser()
parser.add_argument("--skills", nargs="*", default=[])
parser.add_argument("--read", nargs="*", default=[])
parser.add_argument("--unsandboxed", default="false")
chosen = parser.parse_args()

arguments = ["serve", *filter(None, chosen.skills)]
for folder in filter(None, chosen.read):
    arguments += ["--allow-read", folder]
if chosen.unsandboxed == "true" and sys.platform == "win32":
    arguments += ["--sandbox", "none"]

sys.argv[1:] = arguments
main()
