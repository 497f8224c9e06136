"""Bot declarations, requests, outcomes, errors and base models. No module here does I/O."""
