"""Derives a repository's projects and their commands, as pure functions of a commit's files."""
