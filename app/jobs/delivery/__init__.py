"""Turns a job's change into commits and a pull request on GitHub."""
