"""Updates a lock file after an agent, which has no network, changes a manifest."""
