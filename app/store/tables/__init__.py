"""The database tables. A change here needs a migration."""
