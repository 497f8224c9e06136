"""Reporters for test runners that have no usable one.

They run inside the sandbox, and write one JSON line for each test.
"""
