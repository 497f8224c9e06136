"""Rules and records that bots and pages share. No module here does I/O."""
