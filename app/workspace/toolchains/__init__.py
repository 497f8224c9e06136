"""Provides the compilers, interpreters and package managers that a repository needs."""
