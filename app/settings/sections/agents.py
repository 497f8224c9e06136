"""The operator's agent profiles."""

import re
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    NonNegativeInt,
    StringConstraints,
    model_validator,
)

from app.core.model import Strict
from app.domain.limits.budgets import TokenPrices
from app.settings.sections.provider_presets import PROVIDER_PRESETS, ProviderName

AgentProgram = Literal["codex", "claude", "gemini", "opencode", "codex-acp"]
ModelApiName = Literal["responses", "chat", "anthropic", "gemini"]


def _require_pattern(pattern: str, expected: str) -> AfterValidator:
    """Build a validator whose error never quotes the value, which may contain an API key."""

    def validate_text(text: str) -> str:
        if not re.fullmatch(pattern, text, re.ASCII):
            raise ValueError(f"must be {expected}")
        return text

    return AfterValidator(validate_text)


StrippedText = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
Effort = Annotated[
    StrippedText,
    AfterValidator(str.lower),
    _require_pattern(r"[\w-]+", "one word, such as `low` or `high`"),
]
Url = Annotated[
    StrippedText,
    _require_pattern(r"https?://\S+", "a URL that starts with https:// or http://"),
]
VariableName = Annotated[
    StrippedText,
    _require_pattern(
        r"[A-Za-z_]\w*", "a variable's name, such as `OPENAI_API_KEY`, and not the key"
    ),
]
HeaderName = Annotated[
    StrippedText,
    AfterValidator(str.lower),
    _require_pattern(r"[\w-]+", "an HTTP header's name, such as `x-title`"),
]
HeaderValue = Annotated[StrippedText, _require_pattern(r"[ -~]+", "one line of ASCII text")]
# YAML reads an unquoted `2025-04-01` as a date.
QueryValue = Annotated[str, BeforeValidator(str)]


class AgentProfile(Strict):
    """The agent program and the model that it uses."""

    program: AgentProgram = Field(
        "codex", description="A preset agent. Ignored when `command` is given."
    )
    command: tuple[str, ...] = Field(
        (), description="Any other ACP agent: its program and arguments."
    )
    api: ModelApiName | None = Field(None, description="The model API that `command` speaks.")
    mounts: tuple[Path, ...] = Field(
        (), description="Directories that `command` needs, shown to it read-only."
    )
    env: dict[str, str] = Field(
        {}, description="Extra variables for the agent. No secrets: the agent can read them."
    )
    provider: ProviderName | None = Field(
        None, description="A preset provider, which gives `url` and `key_variable` their defaults."
    )
    model: StrippedText | None = Field(None, description="Default: the agent's own choice.")
    effort: Effort | None = Field(
        None, description="Reasoning effort. Default: each bot's own, for models known to take one."
    )
    url: Url | None = Field(None, description="Base URL of the model API.")
    key_variable: VariableName | None = Field(
        None, description="The environment variable that holds the API key."
    )
    headers: dict[HeaderName, HeaderValue] = Field(
        {}, description="Extra HTTP headers for the model API. No secrets."
    )
    header_variables: dict[HeaderName, VariableName] = Field(
        {}, description="Secret HTTP headers, each with the environment variable that holds it."
    )
    query: dict[StrippedText, QueryValue] = Field(
        {}, description="Extra query parameters, such as Azure's `api-version`."
    )
    context_window: int | None = Field(
        None, ge=4096, description="The model's context window in tokens. Default: the agent's own."
    )
    strict_schema: bool | None = Field(
        None,
        description="Whether Codex's server enforces the answer's schema. "
        "Default: only OpenAI and Azure do; others get it in the prompt.",
    )
    codex_bin: Path | None = Field(
        None, description="A Codex binary to use in place of the bundled one."
    )
    silence: float = Field(
        900,
        gt=0,
        le=1e6,
        description="Seconds without output before a turn is retried.",
    )
    prices: TokenPrices | None = Field(
        None, description="For a million tokens. Default: the list prices of a known model."
    )
    retries: NonNegativeInt = Field(
        5, description="Retries after an inactivity timeout, overload or a crash."
    )

    @property
    def is_codex(self) -> bool:
        """Whether this is the built-in Codex. All other agents use ACP."""
        return self.program == "codex" and not self.command

    def with_provider_defaults(self) -> Self:
        if not self.provider or self.context_window:
            return self
        return self.replace(context_window=PROVIDER_PRESETS[self.provider].context_window)

    @model_validator(mode="after")
    def _require_command_with_api(self) -> Self:
        if bool(self.command) != bool(self.api):
            raise ValueError(
                "`command` and `api` go together: a custom agent needs both, a preset agent neither"
            )
        return self

    @model_validator(mode="after")
    def _require_url_with_secret_headers(self) -> Self:
        if self.header_variables and not (self.url or self.provider):
            raise ValueError("`header_variables` needs `url`, the server that its secrets are for")
        return self
