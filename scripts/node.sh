#!/bin/sh
# Puts Node 26 or newer at .tools/node/bin, for the ACP agents and the Node projects in the tests.
set -eu
cd "$(dirname "$0")/.."
target="$PWD/.tools/node"

recent() { "$1" -e 'process.exit(parseInt(process.versions.node) >= 26 ? 0 : 1)' 2>/dev/null; }

recent "$target/bin/node" && exit 0
rm -rf "$target"
mkdir -p .tools

if recent node && command -v npm >/dev/null; then
    ln -s "$(node -p 'path.dirname(path.dirname(process.execPath))')" "$target"
elif command -v micromamba >/dev/null; then
    micromamba create --quiet --yes --prefix "$target" --override-channels --channel conda-forge 'nodejs=26'
else
    "${PYTHON:-python3}" -m venv .tools/nodeenv
    .tools/nodeenv/bin/pip install --quiet nodeenv
    .tools/nodeenv/bin/nodeenv --quiet --prebuilt --node=26.15.1 "$target"
fi
recent "$target/bin/node" || { echo "Could not set up Node 26. Put it on PATH and run this again." >&2; exit 1; }
