"""Splits a test command into steps while it runs.

This package runs inside the sandbox, on the service's Python. It may import only the standard
library and tree-sitter. The service imports only `protocol`.
"""
