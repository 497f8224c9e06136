"""Builders of real git repositories and their histories."""
