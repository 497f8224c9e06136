"""Handles review commands and events without starting an agent session."""
