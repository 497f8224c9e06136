"""A job's working trees, their dependencies, and the service's own test runs."""
