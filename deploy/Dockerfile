# From the top of the checkout: docker build --file deploy/Dockerfile --tag janitor .
# docs/deploy.md explains the arguments, the secrets, and the options that the sandbox needs.

# Debian or Ubuntu, with Python 3.15 as `python3`.
ARG BASE=python:3.15-slim-trixie
FROM ${BASE}

RUN apt-get update \
    && DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends \
        ca-certificates curl git tini \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --user-group --no-create-home --home-dir /var/lib/janitor janitor \
    && install --directory --owner janitor --group janitor --mode 0700 /var/lib/janitor

# The dependencies, Codex and bubblewrap among them, are a layer that a change to the code leaves alone.
# The two secrets are optional. They lead pip to a mirror, and leave no trace in the image.
COPY pyproject.toml constraints.txt /tmp/source/
RUN --mount=type=secret,id=pip.conf --mount=type=secret,id=ca-bundle \
    python3 -m venv /opt/janitor \
    && python3 -c 'import sys, tomllib; project = tomllib.load(sys.stdin.buffer)["project"]; \
print(*project["dependencies"], *project["optional-dependencies"]["postgres"], sep="\n")' \
        </tmp/source/pyproject.toml >/tmp/source/requirements.txt \
    && PIP_CONFIG_FILE=/run/secrets/pip.conf /opt/janitor/bin/pip install --no-cache-dir \
        --constraint /tmp/source/constraints.txt --requirement /tmp/source/requirements.txt

# More of the base's packages, for your repositories' setup and tests. The sandbox sees all of /usr.
ARG TOOLCHAINS=""
RUN [ -z "${TOOLCHAINS}" ] || { apt-get update \
    && DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends ${TOOLCHAINS} \
    && rm -rf /var/lib/apt/lists/*; }

COPY . /tmp/source/
RUN --mount=type=secret,id=pip.conf --mount=type=secret,id=ca-bundle \
    PIP_CONFIG_FILE=/run/secrets/pip.conf /opt/janitor/bin/pip install --no-cache-dir --no-deps /tmp/source \
    && ln --symbolic /opt/janitor/bin/janitor /usr/local/bin/janitor \
    && rm -rf /tmp/source

USER 10001:10001
ENV JANITOR_STATE_DIR=/var/lib/janitor LANG=C.UTF-8
WORKDIR /var/lib/janitor
VOLUME /var/lib/janitor
EXPOSE 3000
HEALTHCHECK --interval=30s --timeout=10s --start-period=60s \
    CMD ["curl", "--silent", "--show-error", "--fail-with-body", "--noproxy", "*", "http://127.0.0.1:3000/healthz"]

# A sandbox's first process outlives its parent by a moment, so somebody must reap it.
ENTRYPOINT ["tini", "--", "janitor"]
CMD ["serve", "--host", "0.0.0.0"]
