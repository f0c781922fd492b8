"""One file of routes per concern. `server.app` maps paths to them."""
