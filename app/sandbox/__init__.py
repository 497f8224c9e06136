"""The bubblewrap sandbox: mounts, quotas and network access."""
