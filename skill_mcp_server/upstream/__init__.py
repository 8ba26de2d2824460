"""Connects to other MCP servers, so that their tools can be offered beside the skills."""
