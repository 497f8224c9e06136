"""The result of one diagnostic check, independent of how it is displayed."""

from typing import Literal, Self

from pydantic import Field

from app.core.errors import JanitorError
from app.core.model import Model


class DiagnosticResult(Model):
    name: str
    # "differs" is a behaviour of GitHub that is not the assumed one. It is no failure.
    status: Literal["passed", "failed", "unknown", "differs"]
    detail: str
    remedy: str = Field(default="", alias="cure")  # The key in `janitor doctor --json`.

    @classmethod
    def create_passed(cls, name: str, detail: str) -> Self:
        return cls(name=name, status="passed", detail=detail)

    @classmethod
    def create_failed(cls, name: str, detail: str, remedy: str) -> Self:
        return cls(name=name, status="failed", detail=detail, remedy=remedy)

    @classmethod
    def create_unknown(cls, name: str, detail: str, remedy: str = "") -> Self:
        return cls(name=name, status="unknown", detail=detail, remedy=remedy)

    @classmethod
    def create_behavior_mismatch(cls, name: str, detail: str, remedy: str) -> Self:
        return cls(name=name, status="differs", detail=detail, remedy=remedy)

    @classmethod
    def from_error(cls, name: str, error: JanitorError) -> Self:
        return cls.create_failed(
            name, error.cause, error.next_step or "Correct that, then check again."
        )

    @classmethod
    def create_blocked(cls, name: str, prerequisite: str) -> Self:
        return cls.create_unknown(
            name, f"Not checked, since the check of {prerequisite} did not pass."
        )
