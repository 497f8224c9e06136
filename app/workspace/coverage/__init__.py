"""Measures which lines of some files a command runs.

The hooks that run inside the sandbox are in `steps/coverage.py` and `reporters/coverage/`.
"""
