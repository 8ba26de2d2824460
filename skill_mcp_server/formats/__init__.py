"""Bytes to a `Document` or a `FormatError`, one module for each kind of skill."""
