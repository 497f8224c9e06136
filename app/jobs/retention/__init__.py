"""Deletes old rows and files."""
