"""Rules that limit work: budgets, quiet hours, throttling and worker slots."""
