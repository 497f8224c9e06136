"""Polls GitHub for events: frequently without webhooks, and rarely as a fallback with them."""
