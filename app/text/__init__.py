"""Pure functions that parse, escape and format text."""
