"""Alerts for the operator, and private security findings."""
