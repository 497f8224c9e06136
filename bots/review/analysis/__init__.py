"""Finds, verifies and reproduces the defects in a diff, for the service and the CLI."""
