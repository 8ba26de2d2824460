"""Adds the server to the configuration of a host."""
