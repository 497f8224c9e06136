"""The operator's settings for the sandbox."""

import os
from pathlib import Path
from urllib.parse import urlsplit

from pydantic import Field, IPvAnyNetwork, field_validator

from app.core.errors import JanitorError
from app.core.model import Strict


class IndexCredential(Strict):
    """The credential for URLs that start with `url`. Without `username`, it is a bearer token."""

    url: str
    username: str | None = None
    secret_env: str  # The service's environment variable that holds the password or the token.

    def get_secret(self) -> str:
        secret = os.environ.get(self.secret_env, "").strip()
        if not secret or not secret.isprintable():
            raise JanitorError(
                f"`sandbox.index_credentials` names the variable {self.secret_env} for {self.url}, "
                "which is empty or has several lines.",
                "Set it in the service's environment.",
            )
        return secret

    @field_validator("url")
    @classmethod
    def _require_plain_url(cls, url: str) -> str:
        parts = urlsplit(url)
        is_http = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        if not is_http or "@" in parts.netloc or not url.isascii():
            raise ValueError("must be an HTTP or HTTPS URL without a user name or a password")
        return url


class SandboxSettings(Strict):
    # Mounted read-only at the same path and added to PATH. Each is an installation with a `bin`
    # directory, or a single executable.
    toolchains: tuple[Path, ...] = ()
    download_toolchains: bool = True  # Whether to download a tool that the host lacks.
    toolchain_channel: str = Field(default="conda-forge", min_length=1)  # Or a mirror's URL.

    memory_mb: int = Field(default=4096, gt=0)
    processes: int = Field(default=512, gt=0)
    disk_mb: int = Field(default=20_480, gt=0)
    tmp_mb: int = Field(default=1024, gt=0)
    output_mb: int = Field(default=64, gt=0)

    setup_timeout: float = Field(default=1800, gt=0, le=1e6)  # In seconds.
    # Variables for the setup command, such as the URL of a package mirror.
    setup_env: dict[str, str] = Field(default_factory=dict)
    ca_bundle: Path | None = None  # Replaces the system's CA certificates during setup.
    allowed_networks: tuple[IPvAnyNetwork, ...] = ()  # Non-public addresses that setup may reach.
    # The URLs of package indexes that any setup may reach, even at a non-public address.
    allowed_indexes: tuple[str, ...] = ()
    # Each `host` or `host:port` that setup may reach for code that is not on the target branch.
    allowed_hosts: tuple[str, ...] = ()
    index_credentials: tuple[IndexCredential, ...] = ()  # Only for the target branch's setup.
    cache_mb: int = Field(default=10_240, gt=0)
    overlays: bool = True  # If false, or if the host has none, each job copies its files.

    @field_validator("toolchains")
    @classmethod
    def _require_absolute_paths(cls, paths: tuple[Path, ...]) -> tuple[Path, ...]:
        for path in paths:
            if not path.is_absolute() or path == path.parent:
                raise ValueError(f"{path} must be the absolute path of one toolchain")
        return paths
