"""Where models come from: the library, the hub, registries, archives and Modelfiles."""
