"""Recognizes dependency updates, and lists the versions that a change alters."""
