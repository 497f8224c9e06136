"""Makes untrusted text safe to post."""
