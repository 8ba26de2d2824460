"""Carries every call to its tool, and turns what comes back into what a model reads."""
