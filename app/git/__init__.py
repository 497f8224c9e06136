"""Git commands, mirrors and each job's repository."""
