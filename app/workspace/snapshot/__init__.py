"""Reads an agent's change from its working tree."""
