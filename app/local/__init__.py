"""Runs a bot on the user's own checkout, with no queue and no GitHub."""
