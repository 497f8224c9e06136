"""The user's choices for a live check."""

import re

from app.core.model import Model

DEFAULT_TURN_TIMEOUT_SECONDS = 120
REPOSITORY_WRITES_NOTICE = (
    "Janitor creates two branches, a pull request between them and a draft release there, and then "
    "removes them. The closed pull request stays. The default branch is only read."
)


class LiveOptions(Model):
    repository: str | None = None  # As OWNER/NAME. The user has confirmed it.
    turn_timeout_seconds: float = DEFAULT_TURN_TIMEOUT_SECONDS


def parse_repository_name(text: str) -> str:
    """Return OWNER/NAME from `text`, which may also be the repository's URL."""
    match = re.fullmatch(
        r"(?:https?://[^/]+/)?([\w-]+/(?!\.+/?$)[\w.-]+?)(?:\.git)?/?", text.strip(), re.ASCII
    )
    if not match:
        raise ValueError("is not a repository's name. Give OWNER/NAME, such as `acme/scratch`.")
    return match[1]
