"""Error responses that GitHub would send, and the error for requests that are not simulated."""

from collections.abc import Mapping
from typing import Any


class ApiResponseError(Exception):
    """An HTTP error or redirect response, with GitHub's message."""

    def __init__(
        self, status: int, message: str, *errors: Any, headers: Mapping[str, str] | None = None
    ) -> None:
        super().__init__(f"{status} {message} {list(errors) or ''}".strip())
        self.status = status
        self.headers = dict(headers or {})
        self.body: dict[str, Any] = {
            "message": message,
            "documentation_url": "https://docs.github.com/rest",
            "status": str(status),
        }
        if errors:
            self.body["errors"] = list(errors)


class NotSimulatedError(Exception):
    """A request used a route, key or parameter that is not simulated.

    It fails the run, because a guessed response could hide a bug.
    """


def create_not_found_error() -> ApiResponseError:
    return ApiResponseError(404, "Not Found")


def create_forbidden_error(*accepted_permissions: str) -> ApiResponseError:
    headers = {"X-Accepted-GitHub-Permissions": "; ".join(accepted_permissions)}
    return ApiResponseError(403, "Resource not accessible by integration", headers=headers)


def create_validation_error(
    resource: str, field: str, code: str = "invalid", message: str | None = None
) -> ApiResponseError:
    error = {"resource": resource, "field": field, "code": code}
    return ApiResponseError(
        422, "Validation Failed", error | ({"message": message} if message else {})
    )


def create_unprocessable_error(reason: str) -> ApiResponseError:
    """Create the 422 of the review endpoints, whose `errors` are plain strings."""
    return ApiResponseError(422, "Unprocessable Entity", reason)


def require_found[T](value: T | None) -> T:
    """Return `value`, or raise a 404 if it is None."""
    if value is None:
        raise create_not_found_error()
    return value


def validate_length(resource: str, field: str, text: str | None, limit: int = 65_536) -> None:
    if text and len(text) > limit:
        raise create_validation_error(
            resource,
            field,
            "custom",
            f"{field.title()} is too long (maximum is {limit} characters)",
        )
