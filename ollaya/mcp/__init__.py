"""`ollaya mcp`: the Model Context Protocol, as a client of the daemon's HTTP API."""
