"""Lists every stated limit. Past one, the answer is a quick refusal that names it."""

import os

KIB = 1024
MIB = 1024 * KIB
GIB = 1024 * MIB

MAIN_FILE_BYTES = 2 * MIB
FRONTMATTER_BYTES = 64 * KIB
YAML_DEPTH = 32
YAML_NODES = 10_000
SOURCE_DEPTH = 12
SKILLS = 50_000
ARCHIVE_ENTRIES = 10_000
ARCHIVE_BYTES = 256 * MIB
# These are the files in a git source that belong to no skill.
UNRELATED_FILES = 50_000
UNRELATED_BYTES = 256 * MIB
CACHE_BYTES = 10 * GIB
PROPOSAL_BYTES = 1 * GIB
KEPT_VERSIONS = 20

TOOL_NAME_CHARS = 48
# Codex and Gemini CLI cut a result at 40,000 characters, and opencode at 2,000 lines.
PAGE_CHARS = 38_000
PAGE_LINES = 1_900
SMALLEST_PAGE_CHARS = 4_000
LARGEST_PAGE_CHARS = 400_000
RESULT_BYTES = 900 * KIB
EDITED_FILE_BYTES = 32 * MIB
WHOLE_FILE_BYTES = 8 * MIB
SAVED_OUTPUT_BYTES = 1 * GIB
ARGUMENT_DEPTH = 64

TEMPLATE_TOKENS = 50_000
TEMPLATE_BYTES = 1 * MIB
TEMPLATE_SECONDS = 2

PROCESS_BYTES = 4 * GIB
# Threads count too, and a browser has hundreds.
PROCESSES = 1024
RUN_CONNECTIONS = 64
OUTPUT_BYTES = 32 * MIB
FILE_BYTES = 1 * GIB
FOLLOWED_ENTRIES = 200_000
PROJECTS_IN_DETAIL = 20
PATHS_IN_OTHER_PROJECTS = 500
RUNS_AT_ONCE = 2 * (os.cpu_count() or 1)
RUNS_OF_ALL_CALLERS = 8 * RUNS_AT_ONCE
RUNS_WAITING = 64
BACKGROUND_RUNS = 8
BACKGROUND_SECONDS = 8 * 3600
REQUEST_BYTES = 16 * MIB
HEADER_SECONDS = 10
# A request's body has this long for each further KiB.
BODY_STALL_SECONDS = 30
CONNECTIONS = 10_000
SESSIONS_PER_CALLER = 100
UPLOAD_BYTES = 1 * GIB
WORKSPACE_BYTES = 10 * GIB

DELEGATION_TURNS = 25
DELEGATION_TOKENS = 500_000
# A model whose thinking is not shown can be silent for minutes.
MODEL_SILENCE_SECONDS = 600
UPSTREAM_DEPTH = 100
TRANSCRIPT_CHARS = 400_000
WORKFLOW_STEPS = 100
NESTING = 4

WAITING_REQUESTS = 50
REQUEST_SECONDS = 24 * 3600
REFUSALS_RECORDED_A_SECOND = 20
SIGN_IN_SECONDS = 8 * 3600

# Hosts give up on a call after 60 s.
JOB_AFTER_SECONDS = 45


def size(count: int) -> str:
    """Returns a number of bytes as people read it: `512 B`, `64 KiB`, `1.5 MiB`."""
    for unit, name in ((GIB, "GiB"), (MIB, "MiB"), (KIB, "KiB")):
        if count >= unit:
            return f"{round(count / unit, 1):g} {name}"
    return f"{count} B"
