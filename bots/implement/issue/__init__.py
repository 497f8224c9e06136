"""From an issue to the pull request that closes it."""
