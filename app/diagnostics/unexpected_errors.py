"""Describes an exception that Janitor does not expect, for a bug report."""

import traceback
from pathlib import Path

from pydantic import ValidationError

from app.core.errors import JanitorError

REPORT_BUG_REMEDY = "Run the check again. If it fails again, paste this report in a bug report."


def wrap_unexpected_error(error: Exception) -> JanitorError:
    """Name the type and location of `error`, but not its message, which may quote a secret."""
    if isinstance(error, ValidationError):
        problem = error.errors()[0]
        field = ".".join(map(str, problem["loc"]))
        cause = f"A response is not a valid {error.title} (`{field}`: {problem['msg']})."
    else:
        frame = traceback.extract_tb(error.__traceback__)[-1]
        cause = f"Unexpected {type(error).__name__} at {Path(frame.filename).name}:{frame.lineno}."
    return JanitorError(cause, REPORT_BUG_REMEDY)
