"""Finds the events that no webhook delivered."""
