"""The result of the latest call to the operator's attention hook."""

from datetime import datetime
from typing import ClassVar

from app.core.record import Record


class HookStatus(Record):
    """A service-wide record. It is removed when `attention_hook` changes."""

    KIND: ClassVar[str] = "hook status"

    at: datetime
    error: str = ""  # Empty if the call succeeded.
