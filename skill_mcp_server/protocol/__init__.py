"""Is the face that hosts see: MCP's tools, prompts, resources and notifications, over stdio or HTTP."""
