"""Loading and layering the service's and the repositories' settings."""
