"""The service's own test runs during a review. They need no model."""
