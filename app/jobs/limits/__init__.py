"""Budgets, pauses and other limits on starting work."""
