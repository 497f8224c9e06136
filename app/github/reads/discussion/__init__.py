"""Reads the discussion around an issue or pull request, through GraphQL."""
