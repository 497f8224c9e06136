"""Repairing a pull request, round by round."""
