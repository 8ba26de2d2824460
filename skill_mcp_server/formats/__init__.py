"""Turns the bytes of a skill's files into a `Document` or a `FormatError`, with one module for each kind of skill."""
