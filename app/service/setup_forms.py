"""The forms on /setup, and their validators."""

import ipaddress
import re
import socket
from collections.abc import Mapping
from typing import Annotated, Any
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator

from app.core.model import Model
from app.diagnostics.live.options import parse_repository_name
from app.settings.environment import HttpUrlString

MAX_APP_NAME_LENGTH = 34  # GitHub's limit


def _add_default_scheme(url: Any) -> Any:
    return f"https://{url}" if isinstance(url, str) and "://" not in url else url


def _parse_organisation(text: str) -> str:
    name = re.sub(r"^@|^https?://[^/]+/(orgs/|organizations/)?|/$", "", text)
    if not re.fullmatch(r"[\w-]{1,39}", name, re.ASCII):
        raise ValueError(
            "is not an organisation's name. Enter it as it appears in its URL, such as `acme`."
        )
    return name


def _validate_app_name(name: str) -> str:
    if len(name) > MAX_APP_NAME_LENGTH:
        raise ValueError(f"is longer than the {MAX_APP_NAME_LENGTH} characters that GitHub allows.")
    return name


def _get_api_url(url: str) -> str:
    """Return the API URL for any `url` on a GitHub host.

    github.com and ghe.com serve the API at `api.`, and Enterprise Server under `/api/v3`.
    """
    parts = urlsplit(url)
    host = parts.netloc.lower().rpartition("@")[2]
    if match := re.fullmatch(r"(?:api\.|www\.)?(github\.com|[\w-]+\.ghe\.com)", host):
        return f"https://api.{match[1]}"
    if not re.fullmatch(r"[\w.:\[\]-]+", host, re.ASCII):
        raise ValueError("is not a host's name. Give one such as `github.example.com`.")
    return f"{parts.scheme}://{host}/api/v3"


def is_loopback_url(url: str) -> bool:
    """Return whether `url` names this machine, which GitHub refuses for a webhook."""
    host = (urlsplit(url).hostname or "").rstrip(".")
    if host == "localhost" or host.endswith(".localhost"):
        return True
    try:
        # `inet_aton` also reads short forms, such as `127.1`.
        address = ipaddress.ip_address(host if ":" in host else socket.inet_aton(host))
    except ValueError, OSError:
        return False
    return address.is_loopback or address.is_unspecified


def _validate_public_url(url: str) -> str:
    if is_loopback_url(url):
        raise ValueError(
            "is a localhost address, which GitHub does not accept for a webhook. "
            "Leave it empty, and Janitor polls GitHub. Or enter the URL of a proxy or tunnel."
        )
    return url.removesuffix("/webhook")


def _validate_api_key(key: str) -> str:
    if not re.fullmatch(r"[!-~]+", key):
        raise ValueError("holds a space, or a character that no key has. Copy the key again.")
    return key


HttpsDefaultUrl = Annotated[HttpUrlString, BeforeValidator(_add_default_scheme)]


class AppForm(Model):
    organisation: Annotated[str, AfterValidator(_parse_organisation)] | None = None
    name: Annotated[str, AfterValidator(_validate_app_name)] | None = None
    workflows: bool = False
    public_url: Annotated[HttpsDefaultUrl, AfterValidator(_validate_public_url)] | None = None
    github: Annotated[HttpsDefaultUrl, AfterValidator(_get_api_url)] | None = None


class LiveCheckForm(Model):
    repository: Annotated[str, AfterValidator(parse_repository_name)] | None = None
    confirmed: bool = False


class ModelForm(Model):
    key: Annotated[str, AfterValidator(_validate_api_key)] | None = None
    url: HttpUrlString | None = None
    model: str | None = None

    def build_model_variables(
        self, stored: Mapping[str, str], default_url: str | None
    ) -> dict[str, str | None]:
        """Return the variables to store. An empty field keeps its value in `stored`.

        A submitted `url` resets the model, and a changed URL never inherits the stored key.
        """
        stored_url = stored.get("JANITOR_MODEL_URL")
        url = self.url or default_url or stored_url
        inherited = stored if url == stored_url else {}
        model = self.model
        if not self.url and not model:
            model = inherited.get("JANITOR_MODEL")
        return {
            "JANITOR_MODEL_URL": url,
            "JANITOR_MODEL_KEY": self.key or inherited.get("JANITOR_MODEL_KEY"),
            "JANITOR_MODEL": model,
        }
