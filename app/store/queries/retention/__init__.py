"""Queries that measure and delete old data."""
