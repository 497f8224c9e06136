"""Queries behind the inbox, the queues and the worker slots."""
