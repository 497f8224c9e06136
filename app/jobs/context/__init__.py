"""The context of a request: its repository's API client, settings and outbox."""
