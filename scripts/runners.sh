#!/bin/sh
# Gets the test runners of Go, Rust, Java and Ruby, which the tests run on small projects.
# Go, Gradle and Rust go to .tools/runners. Debian's packages are the only copies of RSpec, JUnit
# and Maven's plugins that need no access to RubyGems or Maven Central.
set -eu
cd "$(dirname "$0")/.."

debian_packages="gotestsum junit4 libmaven-compiler-plugin-java
libmaven-resources-plugin-java libsurefire-java maven default-jdk-headless
rake ruby ruby-bundler ruby-minitest ruby-rspec ruby-test-unit"

as_root() { if [ "$(id -u)" = 0 ]; then "$@"; else sudo --non-interactive "$@"; fi; }

# shellcheck disable=SC2086
if dpkg-query --show --showformat='${Status}\n' $debian_packages 2>&1 | grep -qv 'ok installed'; then
    as_root apt-get update -qq || true  # One source that is unreachable need not be Debian's.
    as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends $debian_packages >/dev/null ||
        { echo "Could not install: $debian_packages" >&2; exit 1; }
fi

if [ ! -e .tools/runners/complete ]; then
    rm -rf .tools/runners
    conda_packages="go-nocgo=1.26 gradle=9.3 openjdk=25"
    command -v cargo >/dev/null || conda_packages="$conda_packages rust"
    .venv/bin/python - $conda_packages <<'PYTHON'
import asyncio
import sys
from pathlib import Path

import rattler


async def install_packages(names):
    virtual_packages = rattler.VirtualPackage.detect()
    records = await rattler.solve(["conda-forge"], names, virtual_packages=virtual_packages)
    await rattler.install(records, Path(".tools/runners").resolve(), show_progress=False)


asyncio.run(install_packages(sys.argv[1:]))
PYTHON
    touch .tools/runners/complete
fi

# Go compiles its standard library on first use, which is too slow for a test.
if [ ! -e .tools/runners/go-cache ]; then
    prefix=$(realpath .tools/runners)
    export GOCACHE="$prefix/go-cache.partial"
    "$prefix/bin/go" build testing testing/internal/testdeps
    mv "$GOCACHE" "$prefix/go-cache"
fi
