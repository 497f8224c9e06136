"""Timings and counts. `make bench` runs them all, and `make bench ARGS=NAME` runs one."""
