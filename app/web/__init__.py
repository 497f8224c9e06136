"""The HTTP server: the webhook endpoint, the dashboard and the JSON API."""
