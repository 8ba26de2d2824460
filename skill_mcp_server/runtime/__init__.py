"""Runs the code of skills: environments, sandboxes and processes."""
