"""Classifies GitHub's error responses."""

import httpx

from app.core.errors import JanitorError
from app.github.errors import (
    GitHubNotFoundError,
    GitHubRefusedError,
    GitHubUnavailableError,
    InstallationSuspendedError,
)

# Every response has this header, so it explains a failure only with the message below.
ACCEPTED_PERMISSIONS_HEADER = "x-accepted-github-permissions"
MISSING_PERMISSION_MESSAGE = "Resource not accessible"


def create_response_error(response: httpx.Response) -> JanitorError:
    status = response.status_code
    request = response.request
    if response.is_server_error:
        return GitHubUnavailableError(f"GitHub answered {status}.")
    message = extract_error_message(response)
    cause = f"GitHub refused {request.method} {request.url.path} ({status}): {message}."
    if status == 403 and "installation has been suspended" in message:
        return InstallationSuspendedError("Janitor's installation is suspended.", cause)
    if status == 404:
        return GitHubNotFoundError(status, cause)
    next_step = ""
    if permissions := get_accepted_permissions(response):
        next_step = (
            f"Give the App the permission `{permissions}`, and accept it on the installation."
        )
    return GitHubRefusedError(status, cause, next_step)


def get_accepted_permissions(response: httpx.Response) -> str:
    """Return the permissions that a denied request needs, as in `a=write; b=read,c=read`.

    Semicolons separate alternatives. The result is empty for any other response.
    """
    if response.status_code != 403 or not is_access_denial(response):
        return ""
    return str(response.headers.get(ACCEPTED_PERMISSIONS_HEADER, ""))


def is_access_denial(response: httpx.Response) -> bool:
    """Return whether `response` is what a server that does not know the token would send.

    A specific message, such as "Branch not protected", shows that the token was accepted.
    """
    match response.status_code:
        case 401:
            return True
        case 403:
            return extract_error_message(response).startswith(MISSING_PERMISSION_MESSAGE)
        case 404:
            return extract_error_message(response) == "Not Found"
    return False


def extract_error_message(response: httpx.Response) -> str:
    try:
        body = response.json()
        details = [
            detail if isinstance(detail, str) else detail.get("message") or detail.get("code")
            for detail in body.get("errors", [])
        ]
        return "; ".join([body["message"], *details]).rstrip(".")
    except ValueError, KeyError, TypeError, AttributeError:
        return response.reason_phrase
