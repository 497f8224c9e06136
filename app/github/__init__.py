"""GitHub App authentication, typed reads, and the outbox for writes."""
