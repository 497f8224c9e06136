"""Counts the tokens of one model response from its events, or estimates them."""

from app.agents.gateway.apis import Json, ModelApi
from app.agents.gateway.events import find_model_name
from app.agents.gateway.request_filter import iter_nested_items
from app.domain.usage import TokenUsage

BYTES_PER_TOKEN = 4
_GENERATED_TEXT_KEYS = (
    "delta",
    "text",
    "content",
    "arguments",
    "partial_json",
    "thinking",
    "input",
    "reasoning_content",
)
# These events echo the request's settings and tools.
_ECHO_KEYS = ("response",)


class UsageCounter:
    def __init__(self, api: ModelApi, new_request_bytes: int) -> None:
        """`new_request_bytes` is the part of the request that the provider has not yet cached."""
        self._api = api
        self._new_request_bytes = new_request_bytes
        self._output_bytes = 0
        self._counts: Json = {}
        self.model: str | None = None
        self.is_final = False
        self.has_failed = False  # Whether the provider reported an error, or timed out.

    def add_event(self, event: Json, *, is_complete_response: bool) -> None:
        """Count `event`, which is one event of a stream unless `is_complete_response` is set."""
        counts = self._api.get_token_counts(event) or {}
        self._counts |= {name: count for name, count in counts.items() if count is not None}
        self._output_bytes += sum(
            len(text)
            for key, text in iter_nested_items(event, _ECHO_KEYS)
            if key in _GENERATED_TEXT_KEYS and isinstance(text, str)
        )
        self.model = self.model or find_model_name(event)
        self.is_final = self.is_final or is_complete_response or self._api.is_last_event(event)

    def add_error(self, event: Json) -> None:
        """Count an error event. A failed response may still report the tokens that it used."""
        self.has_failed = True
        if counts := self._api.get_token_counts(event):
            self._counts = counts
            self.is_final = self._api.parse_usage(counts).tokens > 0

    @property
    def usage(self) -> TokenUsage:
        reported = self._api.parse_usage(self._counts)
        if self.is_final and reported.tokens > 0:
            return reported
        if self.has_failed and not self._output_bytes:
            return TokenUsage()
        input_tokens = reported.input or self._new_request_bytes // BYTES_PER_TOKEN
        output_tokens = max(reported.output, self._output_bytes // BYTES_PER_TOKEN)
        return TokenUsage(estimated=max(input_tokens + output_tokens, 1))
