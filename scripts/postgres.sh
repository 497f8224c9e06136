#!/bin/sh
# Gets PostgreSQL's server programs, with which the tests start servers of their own.
set -eu

command -v initdb >/dev/null || ls /usr/lib/postgresql/*/bin/initdb >/dev/null 2>&1 && exit 0

as_root() { if [ "$(id -u)" = 0 ]; then "$@"; else sudo --non-interactive "$@"; fi; }

as_root apt-get update -qq || true  # one source that is out of reach need not be PostgreSQL's
as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends postgresql >/dev/null ||
    { echo "Could not get PostgreSQL. Put its initdb on PATH and run this again." >&2; exit 1; }
