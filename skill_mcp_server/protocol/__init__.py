"""MCP itself: tools, prompts, notifications and transports."""
