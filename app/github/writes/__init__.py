"""Idempotent writes to GitHub, and the outbox that sends them."""
