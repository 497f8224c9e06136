"""Terminal output of local runs."""
