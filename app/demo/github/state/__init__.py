"""The simulated GitHub's data."""
