"""The interface of an agent session, which is a series of turns with validated results."""

from datetime import datetime
from enum import StrEnum, auto
from typing import Literal, Protocol

from pydantic import BaseModel

from app.core.errors import JanitorError, OutageError
from app.core.model import Model
from app.domain.usage import JobCost


class UsageMeter(Protocol):
    """The budget that a session's token usage is charged to."""

    def check_budget_remaining(self) -> None:
        """Raise if the budget is exhausted. The gateway calls this before each request."""

    async def add_response_cost(self, cost: JobCost) -> None:
        """Charge one response: its tokens, its price, and the model and effort that it used."""


class AgentActivity(Model):
    """One message or action of the agent, for the live transcript."""

    kind: Literal["message", "reasoning", "command", "output", "edit", "notice"]
    text: str


class AgentSession(Protocol):
    async def run_turn[T: BaseModel](self, prompt: str, result: type[T]) -> T:
        """Send `prompt`, and return the answer as a `result` instance.

        Cancellation interrupts the agent. No process that the turn started outlives it.
        """


class FailureKind(StrEnum):
    """Why a model provider gave no answer."""

    KEY_REJECTED = auto()
    ACCESS_DENIED = auto()
    UNKNOWN_MODEL = auto()
    WRONG_URL = auto()
    CERTIFICATE = auto()
    BLOCKED = auto()  # By a firewall, proxy or CDN.
    INVALID_REQUEST = auto()
    REQUEST_TOO_LARGE = auto()
    CONTEXT_OVERFLOW = auto()
    POLICY = auto()
    OUT_OF_CREDIT = auto()
    USAGE_LIMIT = auto()
    RATE_LIMITED = auto()
    OVERLOADED = auto()
    UNREACHABLE = auto()
    TIMEOUT = auto()


class AgentError(JanitorError):
    """The agent returned no usable result. `kind` is set if the provider is the cause."""

    def __init__(self, cause: str, next_step: str = "", kind: FailureKind | None = None) -> None:
        super().__init__(cause, next_step)
        self.kind = kind


class UsageLimitError(AgentError):
    """The provider's quota or credit is exhausted until `resets_at`."""

    costs_attempt = False

    def __init__(
        self,
        cause: str,
        next_step: str = "",
        resets_at: datetime | None = None,
        kind: FailureKind = FailureKind.USAGE_LIMIT,
    ) -> None:
        super().__init__(cause, next_step, kind)
        self.resets_at = resets_at


class ModelConfigurationError(AgentError):
    """No request can succeed until the operator changes the profile, the account or the network."""

    costs_attempt = False


class ModelAuthError(ModelConfigurationError):
    """The API key or login is missing, or the provider rejected it."""

    def __init__(self, cause: str, next_step: str = "") -> None:
        super().__init__(cause, next_step, FailureKind.KEY_REJECTED)


class AgentInterruptedError(AgentError):
    """An inactivity timeout, overload or crash. A session raises it only after its last retry."""

    retry_after: float = 0

    def __init__(
        self, cause: str, next_step: str = "Try again later.", kind: FailureKind | None = None
    ) -> None:
        super().__init__(cause, next_step, kind)


class ModelUnavailableError(AgentInterruptedError, OutageError):
    """The interruption was caused by the model provider."""

    dependency = "model"

    def __init__(
        self,
        cause: str,
        retry_after: float = 0,
        *,
        kind: FailureKind = FailureKind.OVERLOADED,
        next_step: str = "If this lasts, check the provider's status page or the server's log.",
    ) -> None:
        super().__init__(cause, next_step, kind)
        self.retry_after = retry_after
