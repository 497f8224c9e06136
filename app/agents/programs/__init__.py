"""Finds, installs and configures each agent program."""
