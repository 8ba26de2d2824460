"""Finds out which files changed during a run, at a cost that follows the changes and not the size of the folders."""
