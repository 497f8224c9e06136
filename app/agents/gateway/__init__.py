"""The model gateway, a sandbox's only network route. It adds the API key and counts tokens."""
