"""HTTP itself: sockets, connections, bodies and guards. Nothing here knows of models."""
