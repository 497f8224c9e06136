"""Coding agents, and the gateway between them and their model."""
