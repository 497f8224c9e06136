"""The records that are stored for a pull request."""
