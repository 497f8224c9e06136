"""The schemas of the operator's and the repositories' settings."""
