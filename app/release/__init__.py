"""Release planning: the next version, release notes, version files and the changelog."""
