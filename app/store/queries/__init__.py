"""All SQL queries, grouped by subject."""
