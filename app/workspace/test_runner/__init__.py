"""Runs a project's tests and reads their results test by test."""
