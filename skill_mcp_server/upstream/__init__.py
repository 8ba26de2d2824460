"""Connections to other MCP servers."""
