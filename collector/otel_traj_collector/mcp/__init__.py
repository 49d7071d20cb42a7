"""The MCP server, on stdio and at /mcp. Only server.py imports the SDK, which is slow to load."""
