"""The service process: its worker, background tasks and setup wizard."""
