"""Working trees with their dependencies: on overlays, or as plain copies."""
