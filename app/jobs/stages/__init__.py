"""The parts of a running job: checkpoints, the working copy and agent sessions."""
