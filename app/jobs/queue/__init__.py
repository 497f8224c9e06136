"""The inbox, the durable queues, schedules and worker slots."""
