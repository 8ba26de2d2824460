"""Turns sources into an immutable snapshot of skills, and keeps it current."""
