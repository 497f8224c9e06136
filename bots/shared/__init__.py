"""State and settings that one bot owns and other bots read or cancel."""
