"""Reads which package indexes the user's pip, uv and npm use, so that a local run uses them too."""

import base64
import configparser
import re
import tomllib
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from urllib.parse import unquote

from pip._internal.models.index import PyPI
from pydantic import SecretStr

from app.settings.sections.sandbox import IndexCredential, SandboxSettings

INDEX_VARIABLES = (
    "PIP_INDEX_URL",
    "PIP_EXTRA_INDEX_URL",
    "PIP_TRUSTED_HOST",
    "UV_DEFAULT_INDEX",
    "UV_INDEX",
    "UV_INDEX_URL",
    "UV_EXTRA_INDEX_URL",
    "npm_config_registry",
    "YARN_NPM_REGISTRY_SERVER",
    "GOPROXY",
)
CA_BUNDLE_VARIABLES = ("SSL_CERT_FILE", "PIP_CERT", "REQUESTS_CA_BUNDLE", "npm_config_cafile")
# A company's DNS may point the default index at an internal mirror.
DEFAULT_INDEX_URLS = (PyPI.simple_url, f"https://{PyPI.file_storage_domain}/")
SYSTEM_CONFIG_DIRECTORY = Path("/etc")
URL_LOGIN_PATTERN = re.compile(r"(https?://)([^\s/]*)@([^\s/,|]+)")


class UserCredential(IndexCredential):
    """A credential from the user's configuration, instead of an environment variable."""

    secret_env: str = ""
    secret: SecretStr

    def get_secret(self) -> str:
        return self.secret.get_secret_value()


def add_user_indexes(settings: SandboxSettings, environment: Mapping[str, str]) -> SandboxSettings:
    """Return `settings` plus the indexes and CA bundle of the user with `environment`."""
    options = _read_user_options(environment)
    index_variables = {}
    credentials = [*settings.index_credentials, *_iter_npm_credentials(options)]
    for name, value in options.items():
        is_scoped_registry = name.startswith("npm_config_@") and name.endswith(":registry")
        if name in INDEX_VARIABLES or is_scoped_registry:
            credentials += _iter_url_credentials(value)
            if value := _filter_urls(value):
                index_variables[name] = value
    index_urls = re.findall(r"https?://[^\s,|]+", " ".join(index_variables.values()))
    ca_bundles = (Path(options.get(name, "")) for name in CA_BUNDLE_VARIABLES)
    return settings.replace(
        setup_env=index_variables | settings.setup_env,
        allowed_indexes=(*settings.allowed_indexes, *index_urls, *DEFAULT_INDEX_URLS),
        index_credentials=tuple(credentials),
        ca_bundle=settings.ca_bundle or next(filter(Path.is_file, ca_bundles), None),
    )


def _filter_urls(value: str) -> str:
    """Return the list `value` without local paths, and without the URLs' logins."""
    items = URL_LOGIN_PATTERN.sub(r"\1\3", value).split()
    return " ".join(
        item for item in items if "@" not in item and not item.startswith(("file:", "/"))
    )


def _iter_url_credentials(value: str) -> Iterator[UserCredential]:
    """As in pip, a login applies to its whole host, since an index links to other paths."""
    for scheme, login, host in URL_LOGIN_PATTERN.findall(value):
        username, _, password = login.partition(":")
        with suppress(ValueError):
            yield UserCredential(
                url=f"{scheme}{host}", username=unquote(username), secret=unquote(password)
            )


def _iter_npm_credentials(options: Mapping[str, str]) -> Iterator[UserCredential]:
    """Yield the logins of the configured registries."""
    for name, registry in options.items():
        if not (name.startswith("npm_config_") and name.endswith("registry")):
            continue
        scheme, _, location = f"{registry.rstrip('/')}/".partition("://")
        for key, value in options.items():
            match = re.fullmatch(r"npm_config_//(.+?)/?:(_authToken|_auth)", key)
            if not (match and value and location.startswith(f"{match[1]}/")):
                continue
            with suppress(ValueError):
                url = f"{scheme}://{match[1]}"
                if match[2] == "_authToken":
                    yield UserCredential(url=url, secret=value)
                else:
                    username, _, password = base64.b64decode(value).decode().partition(":")
                    yield UserCredential(url=url, username=username, secret=password)


def _read_user_options(environment: Mapping[str, str]) -> dict[str, str]:
    """Return the tools' options, each under the name of its environment variable."""
    options: dict[str, str] = {}
    options.update(_read_pip_options(environment))
    options.update(_read_uv_options(environment))
    options.update(_read_npm_options(environment))
    for name, value in environment.items():
        is_npm_option = name.lower().startswith("npm_config_")  # These ignore case.
        options[name.lower() if is_npm_option else name] = value
    return options


def _read_pip_options(environment: Mapping[str, str]) -> Iterator[tuple[str, str]]:
    if environment.get("PIP_CONFIG_FILE") == "/dev/null":  # This disables every file.
        return
    paths = [
        SYSTEM_CONFIG_DIRECTORY / "xdg/pip/pip.conf",
        SYSTEM_CONFIG_DIRECTORY / "pip.conf",
        _get_home(environment) / ".pip/pip.conf",
        _get_config_home(environment) / "pip/pip.conf",
        Path(environment.get("VIRTUAL_ENV", ""), "pip.conf"),
        Path(environment.get("PIP_CONFIG_FILE", "")),
    ]
    parser = configparser.RawConfigParser(strict=False)
    for path in paths:
        try:
            parser.read_string(_read_config_file(path))
        except configparser.Error:
            continue
    for section in filter(parser.has_section, ("global", "install")):
        for key, value in parser.items(section):
            yield f"PIP_{key.upper().replace('-', '_')}", value


def _read_uv_options(environment: Mapping[str, str]) -> Iterator[tuple[str, str]]:
    paths = [
        SYSTEM_CONFIG_DIRECTORY / "uv/uv.toml",
        _get_config_home(environment) / "uv/uv.toml",
        Path(environment.get("UV_CONFIG_FILE", "")),
    ]
    for path in paths:
        try:
            document = tomllib.loads(_read_config_file(path))
            options = document.get("pip", {}) | document
            default_url = options.get("index-url")
            extra_urls = list(options.get("extra-index-url", ()))
            for index in options.get("index", ()):
                if index.get("default"):
                    default_url = index["url"]
                elif not index.get("explicit"):
                    extra_urls.append(index["url"])
        except tomllib.TOMLDecodeError, AttributeError, KeyError, TypeError:
            continue
        if default_url:
            yield "UV_DEFAULT_INDEX", str(default_url)
        if extra_urls:
            yield "UV_INDEX", " ".join(map(str, extra_urls))


def _read_npm_options(environment: Mapping[str, str]) -> Iterator[tuple[str, str]]:
    path = environment.get("NPM_CONFIG_USERCONFIG") or environment.get("npm_config_userconfig")
    text = _read_config_file(Path(path) if path else _get_home(environment) / ".npmrc")
    for key, value in re.findall(r"(?m)^[ \t]*([^#;=\s]+)[ \t]*=(.*)$", text):
        expanded_value = re.sub(r"\$\{(\w+)\}", lambda match: environment.get(match[1], ""), value)
        yield f"npm_config_{key}", expanded_value.strip().strip("\"'")


def _read_config_file(path: Path) -> str:
    """Return the text of `path`, or "". A relative path is ignored, as it may be the checkout's."""
    try:
        return path.read_text("utf-8-sig", errors="replace") if path.is_absolute() else ""
    except OSError:
        return ""


def _get_home(environment: Mapping[str, str]) -> Path:
    return Path(environment.get("HOME", ""))


def _get_config_home(environment: Mapping[str, str]) -> Path:
    return Path(environment.get("XDG_CONFIG_HOME") or _get_home(environment) / ".config")
