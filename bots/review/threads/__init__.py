"""Answers writers in the threads of findings."""
