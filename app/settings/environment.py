"""Configuration from environment variables: the App's identity, URLs, paths and secrets."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self
from urllib.parse import unquote, urlsplit

import platformdirs
from pydantic import AfterValidator, Field, PrivateAttr, SecretStr, ValidationError, field_validator
from pydantic_settings import (
    BaseSettings,
    EnvSettingsSource,
    NoDecode,
    PydanticBaseSettingsSource,
    SettingsConfigDict,
)

from app.core.errors import JanitorError
from app.settings.private_key import normalise_private_key

VARIABLE_PREFIX = "JANITOR_"
SECRET_FIELDS = ("private_key", "webhook_secret", "model_key", "database_url")
DATABASE_SCHEMES = ("sqlite", "postgres", "postgresql")
SECRET_NAME = re.compile(r"(?:^|_)(?:KEY|TOKEN|SECRET|PASSWORD)$")


def _validate_http_url(url: str) -> str:
    if not re.fullmatch(
        r"https?://(\[[0-9a-f]*:[0-9a-f:.]+\]|[\w.%:@-])[^\s?#\[\]]*", url, re.IGNORECASE
    ):
        raise ValueError(
            "is not a URL. Give one that starts with https:// or http://, with no query."
        )
    return url.rstrip("/")


HttpUrlString = Annotated[str, AfterValidator(_validate_http_url)]


class Environment(BaseSettings):
    """Each field maps to a variable: `app_id` is `JANITOR_APP_ID`. Only `load` reads them."""

    model_config = SettingsConfigDict(env_prefix=VARIABLE_PREFIX, hide_input_in_errors=True)

    app_id: str | None = None
    private_key: SecretStr | None = None
    webhook_secret: SecretStr | None = None
    allowed_owners: Annotated[tuple[str, ...], NoDecode] = ()
    github_api_url: HttpUrlString = "https://api.github.com"
    public_url: HttpUrlString | None = None
    database_url: str | None = Field(default=None, repr=False)
    state_dir: Path = Field(default_factory=lambda: platformdirs.user_state_path("janitor"))
    log_format: Literal["json", "text"] | None = None
    model: str | None = None
    model_url: HttpUrlString | None = None
    model_key: SecretStr | None = None

    _variables: Mapping[str, str] = PrivateAttr(default_factory=dict)
    _overridden_model_url: str | None = PrivateAttr(default=None)
    _registered_secrets: set[str] = PrivateAttr(default_factory=set)

    @classmethod
    def load(
        cls, variables: Mapping[str, str] | None = None, overridden_model_url: str | None = None
    ) -> Self:
        if variables is None:
            variables = os.environ
        stripped_variables = {name: value.strip() for name, value in variables.items()}
        secrets = {
            name: _read_secret(stripped_variables, name)
            for name in (VARIABLE_PREFIX + field.upper() for field in SECRET_FIELDS)
        }
        source = EnvSettingsSource(cls)
        source.env_vars = {
            name.lower(): value for name, value in (stripped_variables | secrets).items() if value
        }
        try:
            environment = cls(**source())
        except ValidationError as error:
            messages = []
            for detail in error.errors():
                variable = VARIABLE_PREFIX + str(detail["loc"][0]).upper()
                messages.append(f"{variable} {detail['msg'].removeprefix('Value error, ')}")
            raise JanitorError(" ".join(messages)) from None
        environment._variables = stripped_variables
        environment._overridden_model_url = overridden_model_url
        return environment

    @property
    def overridden_model_url(self) -> str | None:
        """The model URL saved on /setup, if variables of the process override it."""
        return self._overridden_model_url

    def get_variable(self, name: str) -> str | None:
        return self._variables.get(name) or None

    def read_secret(self, name: str) -> str | None:
        """Return the variable `name` or the file in `{name}_FILE`, and register it as secret."""
        value = _read_secret(self._variables, name)
        if value:
            self._registered_secrets.add(value)
        return value

    def register_secret(self, secret: str) -> None:
        """Add `secret` to the values that `list_secrets` returns for redaction."""
        self._registered_secrets.add(secret)

    def update_from(self, other: Environment) -> None:
        """Copy `other` in place, so that all holders see it. The old secrets stay redacted."""
        self._registered_secrets.update(self.list_secrets())
        self._variables = other._variables
        self._overridden_model_url = other._overridden_model_url
        for name, value in other:
            setattr(self, name, value)

    def list_secrets(self) -> list[str]:
        """Return every known secret value, for redaction."""
        field_secrets = [
            secret.get_secret_value()
            for secret in (self.private_key, self.webhook_secret, self.model_key)
            if secret
        ]
        key_lines = (
            re.findall(r"(?m)^\S{64}$", self.private_key.get_secret_value())
            if self.private_key
            else []
        )
        urls = (self.database_url, self.model_url, self.github_api_url)
        passwords = [unquote(urlsplit(url).password or "") for url in urls if url]
        variable_secrets = [
            value for name, value in self._variables.items() if SECRET_NAME.search(name)
        ]
        return sorted(
            {*field_secrets, *key_lines, *passwords, *variable_secrets, *self._registered_secrets}
            - {""}
        )

    def list_secret_files(self) -> list[Path]:
        """Return the files that the sandbox must hide. It may need others, like SSL_CERT_FILE."""
        files = []
        for variable, path in self._variables.items():
            if not path or not variable.endswith("_FILE"):
                continue
            name = variable.removesuffix("_FILE")
            if name.startswith(VARIABLE_PREFIX) or SECRET_NAME.search(name):
                files.append(Path(path).expanduser().absolute())
        return files

    @classmethod
    def settings_customise_sources(
        cls,
        settings_cls: type[BaseSettings],
        init_settings: PydanticBaseSettingsSource,
        *_: Any,
        **__: Any,
    ) -> tuple[PydanticBaseSettingsSource, ...]:
        return (init_settings,)

    @field_validator("app_id")
    @classmethod
    def _validate_app_id(cls, app_id: str | None) -> str | None:
        if app_id is not None and not re.fullmatch(r"[0-9]+|Iv[\w.]+", app_id):
            raise ValueError(
                "is not an App's id. Copy the App ID or the Client ID from the App's settings page."
            )
        return app_id

    @field_validator("private_key")
    @classmethod
    def _normalize_private_key(cls, key: SecretStr | None) -> SecretStr | None:
        return None if key is None else SecretStr(normalise_private_key(key.get_secret_value()))

    @field_validator("allowed_owners", mode="before")
    @classmethod
    def _split_owners(cls, owners: Any) -> tuple[str, ...]:
        names = re.findall(r"""[^\s,;"'@\[\]]+""", owners) if isinstance(owners, str) else owners
        if not all(re.fullmatch(r"[\w-]+", name) for name in names):
            raise ValueError(
                "holds something that is not an account's name. "
                "List users or organisations: acme,tools."
            )
        return tuple(dict.fromkeys(name.lower() for name in names))

    @field_validator("database_url")
    @classmethod
    def _validate_database_url(cls, url: str | None) -> str | None:
        try:
            is_valid = url is None or urlsplit(url).scheme.partition("+")[0] in DATABASE_SCHEMES
        except ValueError:  # The error's message would quote the password.
            is_valid = False
        if not is_valid:
            raise ValueError(
                "is not a database URL. "
                "Give sqlite:///PATH or postgresql://USER:PASSWORD@HOST/NAME."
            )
        return url

    @field_validator("log_format", mode="before")
    @classmethod
    def _validate_log_format(cls, name: str | None) -> str | None:
        if name and name.lower() not in ("json", "text"):
            raise ValueError("is not a log format. Give json or text.")
        return name and name.lower()

    @field_validator("state_dir")
    @classmethod
    def _make_absolute(cls, directory: Path) -> Path:
        return directory.expanduser().absolute()


def _read_secret(variables: Mapping[str, str], name: str) -> str | None:
    value = variables.get(name)
    file = variables.get(f"{name}_FILE")
    if not file:
        return value or None
    if value:
        raise JanitorError(f"Both {name} and {name}_FILE are set.", "Unset one of them.")
    # Errors never quote the path: it may be the secret itself, set in the wrong variable.
    remedy = f"Give it the path of a text file that holds the secret, or set {name} instead."
    try:
        content = Path(file).expanduser().read_text(encoding="utf-8-sig").strip()
    except (OSError, UnicodeError) as error:
        reason = error.strerror if isinstance(error, OSError) else "not UTF-8"
        raise JanitorError(
            f"The file that {name}_FILE names cannot be read ({reason}).", remedy
        ) from None
    if not content:
        raise JanitorError(f"The file that {name}_FILE names is empty.", remedy)
    return content
