"""A change to a git tree: its diff, suggestions, symlinks and excluded files."""
