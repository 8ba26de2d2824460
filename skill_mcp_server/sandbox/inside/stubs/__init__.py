"""Holds the commands that stand in for installers and for missing programs. They run inside the sandbox."""
