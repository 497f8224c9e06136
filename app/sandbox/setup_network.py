"""Connects a setup command's sandbox to the egress proxy and to the operator's package indexes."""

import ssl
from collections.abc import AsyncIterator, Collection, Mapping
from contextlib import asynccontextmanager
from dataclasses import replace
from pathlib import Path

from app.sandbox.egress_proxy import PROXY_ENVIRONMENT, PROXY_PORT, EgressProxy, extract_hosts
from app.sandbox.index_authenticator import IndexAuthenticator
from app.sandbox.mounts import SandboxSpec
from app.settings.sections.sandbox import SandboxSettings

DEBIAN_CA_BUNDLE = "/etc/ssl/certs/ca-certificates.crt"
CA_BUNDLE_MOUNT = "/run/janitor/authorities.pem"
CA_BUNDLE_VARIABLES = (
    "SSL_CERT_FILE PIP_CERT REQUESTS_CA_BUNDLE CURL_CA_BUNDLE NODE_EXTRA_CA_CERTS GIT_SSL_CAINFO "
    "CARGO_HTTP_CAINFO"
)
# The variables of a group have the same meaning to different package managers.
EQUIVALENT_VARIABLES = (
    ("PIP_INDEX_URL", "UV_DEFAULT_INDEX", "UV_INDEX_URL", "PDM_PYPI_URL"),
    ("PIP_EXTRA_INDEX_URL", "UV_EXTRA_INDEX_URL"),
    ("PIP_TRUSTED_HOST", "UV_INSECURE_HOST"),
    (
        "npm_config_registry",
        "NPM_CONFIG_REGISTRY",
        "pnpm_config_registry",
        "YARN_REGISTRY",
        "YARN_NPM_REGISTRY_SERVER",
    ),
)
# Yarn 2+ fails on a `YARN_` variable that it does not know, and uv deprecates `UV_INDEX_URL`.
INPUT_ONLY_VARIABLES = ("UV_INDEX_URL", "NPM_CONFIG_REGISTRY", "YARN_REGISTRY")
# Java ignores the proxy variables, and Maven 3.9 ignores these properties without the last one.
JAVA_PROXY_OPTIONS = (
    f"-Dhttp.proxyHost=127.0.0.1 -Dhttp.proxyPort={PROXY_PORT} "
    f"-Dhttps.proxyHost=127.0.0.1 -Dhttps.proxyPort={PROXY_PORT} "
    "-Dhttp.nonProxyHosts= -Daether.connector.http.useSystemProperties=true"
)


def find_ca_bundle(settings: SandboxSettings) -> Path | None:
    """Return `ca_bundle` or the system's, which Node, uv and downloaded toolchains would ignore."""
    candidates = (settings.ca_bundle, ssl.get_default_verify_paths().cafile, DEBIAN_CA_BUNDLE)
    return next((Path(path) for path in candidates if path and Path(path).is_file()), None)


def create_egress_proxy(
    settings: SandboxSettings, allowed_hosts: Collection[str] | None
) -> EgressProxy:
    """Return the proxy for one setup run. `allowed_hosts` is None for the target branch's."""
    credential_urls = [credential.url for credential in settings.index_credentials]
    index_hosts = extract_hosts([*settings.allowed_indexes, *credential_urls])
    authenticator = None
    if allowed_hosts is not None:
        allowed_hosts = index_hosts.union(allowed_hosts)
    elif settings.index_credentials:
        authenticator = IndexAuthenticator(settings.index_credentials, find_ca_bundle(settings))
    return EgressProxy(
        settings.allowed_networks,
        allowed_hosts,
        index_hosts=index_hosts,
        authenticator=authenticator,
    )


@asynccontextmanager
async def serve_proxy_and_extend_spec(
    spec: SandboxSpec, settings: SandboxSettings, proxy: EgressProxy
) -> AsyncIterator[SandboxSpec]:
    """Serve `proxy`, and yield `spec` with its port, `setup_env` and the CA bundle."""
    readable = dict(spec.readable)
    environment = {
        **spec.environment,
        **add_equivalent_variables(settings.setup_env),
        **PROXY_ENVIRONMENT,
    }
    own_java_options = environment.get("JAVA_TOOL_OPTIONS", "")
    environment["JAVA_TOOL_OPTIONS"] = f"{own_java_options} {JAVA_PROXY_OPTIONS}".strip()
    async with proxy.listen() as proxy_socket:
        ca_bundle = find_ca_bundle(settings)
        if proxy.authenticator:
            ca_bundle = proxy_socket.with_name("authorities.pem")
            ca_bundle.write_bytes(proxy.authenticator.build_ca_bundle())
        if ca_bundle:
            readable[ca_bundle] = CA_BUNDLE_MOUNT
            environment = dict.fromkeys(CA_BUNDLE_VARIABLES.split(), CA_BUNDLE_MOUNT) | environment
        yield replace(
            spec, readable=readable, environment=environment, ports={PROXY_PORT: proxy_socket}
        )


def add_equivalent_variables(variables: Mapping[str, str]) -> dict[str, str]:
    """Return `variables`, with an index that is set for one package manager set for the others."""
    defaults: dict[str, str] = {}
    for group in EQUIVALENT_VARIABLES:
        values = [variables[name] for name in group if name in variables]
        if values:
            defaults |= {name: values[0] for name in group if name not in INPUT_ONLY_VARIABLES}
    return defaults | dict(variables)
