"""The checks behind `janitor doctor`, `janitor status` and `/healthz`."""
