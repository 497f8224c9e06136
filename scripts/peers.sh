#!/bin/sh
# Puts the products that the benchmarks compare Janitor with under .tools/peers. Run scripts/node.sh first.
set -eu
cd "$(dirname "$0")/.."
peers="$PWD/.tools/peers"
pins=benchmarks/peers/pr-agent.txt

[ -d "$peers/probot/node_modules/probot" ] ||
    PATH="$PWD/.tools/node/bin:$PATH" npm install --prefix "$peers/probot" --before 2027-01-04 \
        --ignore-scripts --no-audit --no-fund --silent probot@14.3.2

python312() {
    for candidate in python3.12 "${PYENV_ROOT:-$HOME/.pyenv}"/versions/3.12*/bin/python "$peers/python/bin/python"; do
        "$candidate" --version >/dev/null 2>&1 && echo "$candidate" && return 0
    done
    micromamba create --quiet --yes --prefix "$peers/python" --override-channels --channel conda-forge python=3.12 >&2 &&
        echo "$peers/python/bin/python"
}

cmp -s "$pins" "$peers/pr-agent/installed.txt" && exit 0
python=$(python312) || { echo "PR-Agent needs Python 3.12. Put python3.12 or micromamba on PATH." >&2; exit 1; }
"$python" -m venv --clear "$peers/pr-agent"
"$peers/pr-agent/bin/pip" install --quiet --disable-pip-version-check --no-deps --requirement "$pins"
cp "$pins" "$peers/pr-agent/installed.txt"
