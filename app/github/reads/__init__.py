"""Typed reads of GitHub's REST and GraphQL APIs."""
