#!/bin/sh
# Builds localhost/janitor with Buildah, for `make image-test`. Needs root, but no Docker engine.
# With no BASE it needs no image registry either: the base is made from Debian's packages and the Python in .venv.
set -eu
cd "$(dirname "$0")/.."

[ "$(id -u)" = 0 ] || { echo "The image's test needs root: sudo make image-test" >&2; exit 1; }
for program in buildah podman runc debootstrap; do
    command -v "$program" >/dev/null && continue
    apt-get update -qq || true  # one source that is out of reach need not be Debian's
    DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends buildah podman runc debootstrap >/dev/null
done

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
if [ -z "${BASE:-}" ]; then
    BASE=localhost/janitor-base
    podman image exists "$BASE" || {
        debootstrap --variant=minbase bookworm "$scratch/base" >/dev/null
        python=$(.venv/bin/python -c 'import os, sys; print(os.path.realpath(sys.base_prefix))')
        [ "$python" != /usr ] || { echo "The system's Python cannot be copied. Name a BASE." >&2; exit 1; }
        cp --archive "$python" "$scratch/base/opt/python"
        ln --symbolic /opt/python/bin/python3 "$scratch/base/usr/local/bin/python3"
        tar --create --directory "$scratch/base" . | podman import --quiet - "$BASE"
    }
fi

# pip in the image is to trust what pip here trusts.
printf '[global]\ncert = /run/secrets/ca-bundle\n%s\n' "${PIP_INDEX_URL:+index-url = $PIP_INDEX_URL}" >"$scratch/pip.conf"
buildah build --isolation chroot --format docker --layers --file deploy/Dockerfile --tag localhost/janitor \
    --build-arg "BASE=$BASE" --build-arg TOOLCHAINS=make \
    --secret "id=pip.conf,src=$scratch/pip.conf" \
    --secret "id=ca-bundle,src=${PIP_CERT:-/etc/ssl/certs/ca-certificates.crt}" .
