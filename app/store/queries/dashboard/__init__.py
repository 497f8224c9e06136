"""Read-only queries for the dashboard's pages. They run on the database reader's thread."""
