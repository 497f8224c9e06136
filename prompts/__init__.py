"""Markdown templates, one per agent turn."""
