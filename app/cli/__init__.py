"""The `janitor` command. Each module adds commands in `register`, and imports lazily."""
