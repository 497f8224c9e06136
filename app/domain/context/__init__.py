"""What every agent session is told besides its task: the discussion and the conventions."""
