"""Subprocesses, directories, asyncio tasks and logging."""
