"""Proof of a fix, and the comparison of test results before and after a change."""
