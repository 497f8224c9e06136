"""A simulated GitHub and a scripted model, for the demo and the tests."""
