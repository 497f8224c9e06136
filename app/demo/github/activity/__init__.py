"""State changes on the simulated GitHub.

API routes and user actions both call these functions, so they share validation and webhooks.
"""
