"""The record of one request and its response."""

import time
from dataclasses import dataclass, field
from typing import Any

from app.demo.github.state.accounts import SimulatedToken


@dataclass(eq=False)
class RecordedExchange:
    """A request and its response. `started` and `finished` are `time.perf_counter` values."""

    operation: str  # GitHub's operation ID, or `graphql`, `git:refs`, `git:fetch` or `git:push`.
    method: str
    path: str  # Without the Enterprise API prefix.
    query: dict[str, str]
    status: int = 0
    request: Any = None  # The JSON body. For a push, the new SHA of each ref.
    response: Any = field(default=None, repr=False)
    token: SimulatedToken | None = field(default=None, repr=False)
    wrote: bool = False  # Whether it changed a repository, regardless of the status.
    started: float = field(default_factory=time.perf_counter, repr=False)
    finished: float = field(default=0, repr=False)

    def __str__(self) -> str:
        return f"{self.method} {self.path} -> {self.status}"

    @property
    def is_git(self) -> bool:
        return self.operation.startswith("git:")
