"""The checks of `janitor doctor --live`, which spend tokens and write to GitHub."""
