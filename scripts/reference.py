"""Prints docs/reference.md, from the code that defines each command, setting, tool and limit."""

import tempfile
from pathlib import Path

import anyio
import click

from skill_mcp_server.app import open_app
from skill_mcp_server.cli import cli
from skill_mcp_server.config.settings import OPTIONS, Settings, flag_of
from skill_mcp_server.core import limits
from skill_mcp_server.core.limits import size
from skill_mcp_server.permissions.caller import LOCAL_USER
from skill_mcp_server.sources.places import examples_folder
from skill_mcp_server.toolbox import OPTIONAL_TOOLS

LIMITS = {
    "A skill's main file; its frontmatter": f"{size(limits.MAIN_FILE_BYTES)}; {size(limits.FRONTMATTER_BYTES)}",
    "Any YAML": f"{limits.YAML_DEPTH} levels; {limits.YAML_NODES:,} nodes with aliases expanded",
    "Depth of a source; skills in a server": f"{limits.SOURCE_DEPTH} folders; {limits.SKILLS:,}",
    "An archive": f"{limits.ARCHIVE_ENTRIES:,} entries; {size(limits.ARCHIVE_BYTES)} unpacked",
    "A git source's files that belong to no skill": f"{limits.UNRELATED_FILES:,}; {size(limits.UNRELATED_BYTES)}",
    "A tool's name": f"{limits.TOOL_NAME_CHARS} characters; a longer one is cut and ends in a hash",
    "One result": f"{limits.PAGE_CHARS:,} characters, counted as UTF-8 bytes, and {limits.PAGE_LINES:,} lines "
    f"(`--page-size` raises both); {size(limits.RESULT_BYTES)} with its images",
    "Nesting of a call's arguments": f"{limits.ARGUMENT_DEPTH} levels",
    "A file edited with `replace`; one read by a workflow's step": "; ".join(
        map(size, (limits.EDITED_FILE_BYTES, limits.WHOLE_FILE_BYTES))
    ),
    "A template": f"{limits.TEMPLATE_TOKENS:,} tokens; {size(limits.TEMPLATE_BYTES)} and {limits.TEMPLATE_SECONDS} s",
    "A run's memory; its processes and threads": f"{size(limits.PROCESS_BYTES)} a process; {limits.PROCESSES:,}",
    "A run's connections at once": f"{limits.RUN_CONNECTIONS}",
    "A run's output; each file": f"{size(limits.OUTPUT_BYTES)}; {size(limits.FILE_BYTES)}",
    "Runs at once; waiting, for each caller": "Twice the cores, and for callers' first runs "
    f"{limits.RUNS_OF_ALL_CALLERS // limits.RUNS_AT_ONCE} times that; {limits.RUNS_WAITING}",
    "Entries of a folder in which a run's files are found": f"{limits.FOLLOWED_ENTRIES:,}",
    "[The cache](sources.md#the-cache); `run-output/`": f"{size(limits.CACHE_BYTES)}, least recently used first; "
    f"{size(limits.SAVED_OUTPUT_BYTES)}, oldest first",
    "A delegation": f"{limits.DELEGATION_TURNS} turns; {limits.DELEGATION_TOKENS:,} tokens, with all that it nests",
    "A transcript for `new --from`": f"{limits.TRANSCRIPT_CHARS:,} characters",
    "A workflow; nesting of both": f"{limits.WORKFLOW_STEPS} steps in all; {limits.NESTING} deep",
    "Over HTTP: a request; an upload; a workspace": "; ".join(
        map(size, (limits.REQUEST_BYTES, limits.UPLOAD_BYTES, limits.WORKSPACE_BYTES))
    ),
    "Over HTTP: a request's headers; a caller's sessions": f"{limits.HEADER_SECONDS} s; "
    f"{limits.SESSIONS_PER_CALLER}, the longest idle going first",
    "Over HTTP: each further KiB of a body; connections": f"{limits.BODY_STALL_SECONDS} s; "
    f"half the open-file limit, and at most {limits.CONNECTIONS:,}",
    "A model's silence; nesting of an upstream's schema or result": f"{limits.MODEL_SILENCE_SECONDS} s; "
    f"{limits.UPSTREAM_DEPTH} levels",
    "A download for `add`, or one skill; a proposal; versions kept for `undo`": (
        f"As an archive; {limits.size(limits.PROPOSAL_BYTES)}; {limits.KEPT_VERSIONS} of each skill"
    ),
    "A sign-in to a team's console": f"{limits.SIGN_IN_SECONDS // 3600} hours",
    "A caller's waiting requests; their life": f"{limits.WAITING_REQUESTS}; {limits.REQUEST_SECONDS // 3600} hours",
    "A call, before it becomes a job": f"{limits.JOB_AFTER_SECONDS} s",
    "A caller's background jobs; their life": f"{limits.BACKGROUND_RUNS}; {limits.BACKGROUND_SECONDS // 3600} hours, "
    "or the server's",
}


def table(heading: tuple[str, ...], rows: list[tuple[str, ...]]) -> str:
    lines = [heading, ("---",) * len(heading), *rows]
    return "\n".join("| " + " | ".join(cell.replace("|", r"\|") for cell in line) + " |" for line in lines)


def commands() -> list[str]:
    parts = []
    context = click.Context(cli)
    for name in cli.list_commands(context):
        command = cli.get_command(context, name)
        usage = " ".join([name, *command.collect_usage_pieces(context)[1:]])
        own = [each.get_help_record(context) for each in command.params if each.name not in (*OPTIONS, "help_all")]
        flags = "\n".join(f"- `{flag}`: {meaning}" for flag, meaning in filter(None, own))
        parts += [f"### `{usage}`", " ".join(command.help.split()), flags]
    return parts


async def all_tool_definitions() -> list[dict]:
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        upstream = scratch / "upstream.json"
        upstream.write_text('{"mcpServers": {}}')
        settings = Settings(
            skills=(str(examples_folder()),),
            config=scratch / "config.toml",
            cache_dir=scratch,
            upstream=upstream,
            sandbox="none",
            model="any",
            feedback=True,
        )
        async with open_app(settings) as app:
            return await app.tool_definitions(LOCAL_USER)


def tools() -> str:
    rows = []
    for tool in anyio.run(all_tool_definitions):
        if tool["name"].startswith("skill_"):
            continue
        required = tool["inputSchema"].get("required", ())
        names = [f"`{name}`" if name in required else f"`{name}?`" for name in tool["inputSchema"]["properties"]]
        rows.append((f"`{tool['name']}`", ", ".join(names), tool["description"]))
    return table(("Tool", "Arguments (`?`: optional)", "Description"), rows)


def settings() -> str:
    rows = []
    for name, option in OPTIONS.items():
        flag = f"{flag_of(name)} {option.metavar}".strip()
        rows.append((f"`{flag}`", f"{option.help} Repeatable." if option.many else option.help))
    return table(("Flag", "Meaning (default)"), rows)


parts = [
    "# Reference",
    "Generated by `scripts/reference.py`.",
    "## Commands",
    "Every command also takes every setting; `--help-all` shows them. A usage error or a bad setting exits 2.",
    *commands(),
    "## Settings",
    "Each is also the variable `SKILL_MCP_<FLAG>` and a key of the [config file](hosts.md#settings).",
    settings(),
    "## Tools",
    "Besides these, each skill is the tool `skill_<id>`, and each upstream tool is `mcp_<server>_<tool>`. "
    "With `--read-only`, only the first three remain. "
    + " ".join(f"`{name}` needs `{flag}`." for name, flag in OPTIONAL_TOOLS.items()),
    tools(),
    "## Limits",
    table(("What", "Limit"), list(LIMITS.items())),
]
print("\n\n".join(filter(None, parts)))
