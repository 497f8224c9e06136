"""Queries that requests and jobs make while they run."""
