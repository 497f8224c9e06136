"""A local cache of a repository's issues, and duplicate ranking."""
