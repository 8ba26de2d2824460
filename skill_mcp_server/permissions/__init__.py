"""Decides who may do what: callers, rights, grants, denials, secrets and protected paths."""
