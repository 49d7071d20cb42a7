"""What the REST API, the pages, MCP and the receiver share: reading a request, its limits, and error replies."""
