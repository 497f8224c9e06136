#!/bin/sh
# Gets what the dashboard's tests need: Chromium, and axe-core at .tools/axe. Run scripts/node.sh first.
set -eu
cd "$(dirname "$0")/.."

[ -f .tools/axe/node_modules/axe-core/axe.min.js ] ||
    PATH="$PWD/.tools/node/bin:$PATH" npm install --prefix .tools/axe --no-audit --no-fund --silent axe-core@4.14.2

on_path() {
    for name in chromium chromium-browser google-chrome; do
        "$name" --version >/dev/null 2>&1 && return 0
    done
    return 1
}

as_root() { if [ "$(id -u)" = 0 ]; then "$@"; else sudo --non-interactive "$@"; fi; }

# Ubuntu has no such package, only a stub for a snap.
from_apt() {
    grep -qs '^ID=debian' /etc/os-release && as_root true 2>/dev/null || return 1
    as_root apt-get update -qq || true  # one source that is out of reach need not be Chromium's
    as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends chromium fonts-liberation >/dev/null
}

on_path || from_apt || .venv/bin/playwright install --only-shell chromium ||
    { echo "Could not get Chromium. Put it on PATH and run this again." >&2; exit 1; }
