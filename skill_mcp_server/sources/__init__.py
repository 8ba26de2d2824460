"""Turns the spelling of a source into a folder: a path, a git URL or an archive."""
