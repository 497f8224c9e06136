"""The model provider behind a gateway, and the API key or login that authenticates to it."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Protocol
from urllib.parse import urlencode, urlsplit

from app.agents.gateway.apis import CHAT_API, RESPONSES_API, ModelApi
from app.domain.limits.budgets import TokenPrices

_OPENAI_HOST_SUFFIXES = (".openai.com", ".chatgpt.com")
_AZURE_HOST_SUFFIXES = (
    ".openai.azure.com",
    ".openai.azure.us",
    ".cognitiveservices.azure.com",
    ".services.ai.azure.com",
)


@dataclass(frozen=True)
class UpstreamAuth:
    """The authentication headers of one request, and the secret that they contain."""

    secret: str = field(repr=False)
    headers: Mapping[str, str] = field(repr=False)


class ModelCredential(Protocol):
    @property
    def remedy(self) -> str:
        """What the user should do if the provider rejects this credential."""

    async def get_auth(self, rejected_auth: UpstreamAuth | None = None) -> UpstreamAuth:
        """Return the current headers, after renewing `rejected_auth` if that is possible."""


@dataclass(frozen=True)
class ApiKey:
    api: ModelApi
    variable: str
    value: str | None = field(repr=False)  # A local server needs no key.

    @property
    def remedy(self) -> str:
        return f"Set {self.variable} to a valid API key."

    async def get_auth(self, rejected_auth: UpstreamAuth | None = None) -> UpstreamAuth:
        if not self.value:
            return UpstreamAuth("", {})
        scheme = "Bearer " if self.api.key_header == "authorization" else ""
        return UpstreamAuth(self.value, {self.api.key_header: scheme + self.value})


@dataclass(frozen=True)
class Upstream:
    api: ModelApi
    url: str
    credential: ModelCredential
    model: str | None
    headers: Mapping[str, str] = field(default_factory=dict)
    secret_headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    query: Mapping[str, str] = field(default_factory=dict)
    prices: TokenPrices | None = None  # The operator's, which replace the list prices.
    provider: str | None = None  # The preset that the profile names.
    is_model_renamed: bool = False  # Whether the agent sends `model` under another name.

    @property
    def is_openai(self) -> bool:
        """Whether OpenAI's own implementation of its APIs answers, directly or through Azure."""
        is_chatgpt_login = not isinstance(self.credential, ApiKey)
        return is_chatgpt_login or self._is_azure or self._has_host(_OPENAI_HOST_SUFFIXES)

    @property
    def accepts_responses_lite(self) -> bool:
        """Whether to keep Codex's format for OpenAI's recent models.

        An unknown URL may be a proxy for OpenAI, where some of those models require it.
        """
        return not (self._is_azure or self.provider)

    @property
    def uses_default_model_on_third_party_host(self) -> bool:
        """Whether the agent chooses the model for a server that is not its vendor's."""
        is_vendor_host = self._has_host((f".{urlsplit(self.api.url).hostname}",))
        return not self.model and isinstance(self.credential, ApiKey) and not is_vendor_host

    @property
    def _is_azure(self) -> bool:
        return self.provider == "azure" or self._has_host(_AZURE_HOST_SUFFIXES)

    def _has_host(self, suffixes: tuple[str, ...]) -> bool:
        return f".{urlsplit(self.url).hostname}".endswith(suffixes)

    @property
    def extra_headers(self) -> Mapping[str, str]:
        """The configured headers that every request has, beside those of `credential`."""
        return {**self.headers, **self.secret_headers}

    def redact_secrets(self, data: bytes, auth: UpstreamAuth) -> bytes:
        for secret in filter(None, (auth.secret, *self.secret_headers.values())):
            data = data.replace(secret.encode(), b"[redacted]")
        return data

    def build_url(self, route: str) -> str:
        """Append `route` to the base URL, adding the API version if the URL lacks it.

        For OpenAI's APIs any path counts as versioned, as it does in OpenAI's clients.
        """
        url = urlsplit(self.url)
        path = url.path.rstrip("/")
        if self.api in (RESPONSES_API, CHAT_API):
            has_version = bool(path)
        else:
            has_version = bool(re.search(r"/v\d\w*$", path))
        if not has_version:
            path += f"/{self.api.version}"
        route_path, _, route_query = route.partition("?")
        query = "&".join(filter(None, [url.query, urlencode(self.query), route_query]))
        return url._replace(path=path + route_path, query=query).geturl()
