"""Registers a GitHub App from a manifest.

The browser posts `app.yml` to GitHub, which redirects back with a code. The service exchanges that
code for the new App's credentials.
"""

from typing import Any
from urllib.parse import quote

import httpx
from pydantic import SecretStr, ValidationError

from app.core.errors import JanitorError
from app.core.model import Model
from app.github.client import create_http_client, get_web_url
from app.github.errors import GitHubUnavailableError
from app.github.manifest import load_manifest

# GitHub requires a public webhook URL for event subscriptions. Nothing is sent to this one.
INACTIVE_WEBHOOK = {"url": "https://example.com/webhook", "active": False}


class AppRegistration(Model):
    """The parameters of the App to register."""

    name: str
    organisation: str | None  # None selects the account that is signed in to GitHub.
    workflows: bool
    api_url: str
    public_url: str | None
    origin: str  # The service's origin in the operator's browser. Only it has the session cookie.

    @property
    def form_url(self) -> str:
        account = f"/organizations/{self.organisation}" if self.organisation else ""
        return f"{get_web_url(self.api_url)}{account}/settings/apps/new"

    def build_manifest(self) -> dict[str, Any]:
        webhook = INACTIVE_WEBHOOK
        if self.public_url:
            webhook = {"url": f"{self.public_url}/webhook", "active": True}
        fields: dict[str, Any] = load_manifest() | {
            "name": self.name,
            "url": self.public_url or f"{get_web_url(self.api_url)}/{self.organisation or ''}",
            "hook_attributes": webhook,
            "redirect_url": f"{self.origin}/setup/created",
            "setup_url": f"{self.origin}/setup/installed",
        }
        if self.workflows:
            fields["default_permissions"]["workflows"] = "write"
        return fields


class AppCredentials(Model):
    id: int
    pem: SecretStr
    webhook_secret: SecretStr | None


async def exchange_manifest_code(api_url: str, code: str) -> AppCredentials:
    """Exchange `code` for the App's credentials. A code is single-use, so there is no retry."""
    remedy = "Reload this page to try again; the code is valid for an hour."
    try:
        async with create_http_client() as http_client:
            response = await http_client.post(
                f"{api_url}/app-manifests/{quote(code, safe='')}/conversions"
            )
        if response.status_code in (404, 422):
            raise JanitorError(
                "GitHub does not know this code: it has been used, or is more than an hour old.",
                "If GitHub lists the App, delete it there. Then create it again below.",
            )
        return AppCredentials.model_validate_json(response.raise_for_status().content)
    except httpx.HTTPStatusError as error:
        raise GitHubUnavailableError(
            f"GitHub answered {error.response.status_code} when asked for the App's key.", remedy
        ) from None
    except (httpx.HTTPError, ValidationError) as error:
        # The exception's message could contain the code or the private key.
        raise GitHubUnavailableError(
            f"The App's key did not come from {api_url} ({type(error).__name__}).", remedy
        ) from None
