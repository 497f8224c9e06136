"""Finds the commit that broke or fixed a test, using only test runs that the service starts."""
