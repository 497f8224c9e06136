"""Runs a project's linters and type checkers, and compares their findings."""
