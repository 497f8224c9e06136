"""Records GitHub's responses before the client retries or interprets them."""

from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import httpx

from app.git.command import GitOutput, GitRunner


class ResponseLog:
    def __init__(self, http: httpx.AsyncClient) -> None:
        self.responses: list[httpx.Response] = []
        http.event_hooks["response"].append(self._record_response)

    def list_responses(self, path_suffix: str) -> list[httpx.Response]:
        return [response for response in self.responses if response.url.path.endswith(path_suffix)]

    async def _record_response(self, response: httpx.Response) -> None:
        await response.aread()
        self.responses.append(response)


@dataclass(frozen=True, repr=False)
class PushRecordingGitRunner(GitRunner):
    push_outputs: list[GitOutput] = field(default_factory=list)  # Derived runners share the list.

    async def __call__(self, *arguments: str | bytes, **options: Any) -> GitOutput:
        output = await super().__call__(*arguments, **options)
        if arguments[0] == "push":
            self.push_outputs.append(output)
        return output


def read_json_field(response: httpx.Response, name: str) -> Any:
    """Return the field `name` of a JSON object, or None for any other body."""
    with suppress(ValueError, AttributeError):
        return response.json().get(name)
    return None
