"""Authorizes requests, invokes handlers, and runs jobs to their outcome."""
