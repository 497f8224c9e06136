"""Clients and sample data for tests of the dashboard and the HTTP API."""
