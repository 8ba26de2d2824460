"""Says where an installer should not leave its files."""

import os


def is_read_only(folder: str) -> bool:
    """Tries to make a file, because `access` knows nothing of Landlock's rules."""
    probe = os.path.join(folder, f".skill-mcp-server-{os.urandom(8).hex()}")
    try:
        os.close(os.open(probe, os.O_CREAT | os.O_EXCL))
        os.unlink(probe)
    except OSError:
        return True
    return False


def is_bare_workspace(manifest: str) -> bool:
    """Says whether the working folder is the workspace, which all skills share, and is no project of that kind."""
    return os.getcwd() == os.environ.get("SKILL_WORKSPACE") and not os.path.exists(manifest)
