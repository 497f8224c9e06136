"""The records that one bot writes and other bots or pages read."""
