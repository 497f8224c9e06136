"""Configures one log stream for the service and its libraries, with secrets redacted."""

import asyncio
import logging
import sys
import threading
from collections.abc import Callable, Iterable
from typing import Any, Literal

import structlog
from structlog.typing import EventDict, Processor

from app.core.requests import JobRequest, Request
from app.store.queries.row_counts import DELIVERY_KEY_PREFIX
from app.text.redaction import Redactor

SecretsProvider = Callable[[], Iterable[str]]

LOGGER_NAME = "janitor"


class _RedactingProcessor:
    """Redacts an event's values before rendering, since escaping would disguise a secret."""

    def __init__(self) -> None:
        self.secrets: SecretsProvider = tuple
        self._current_secrets: Iterable[str] = ()
        self._redact = Redactor(lambda: self._current_secrets, local_paths=())

    def __call__(self, _logger: Any, _method: str, event: EventDict) -> EventDict:
        self._current_secrets = list(self.secrets())
        return {name: self._redact_value(value) for name, value in event.items()}

    def _redact_value(self, value: object) -> object:
        match value:
            case None | int() | float():
                return value
            case dict():
                return {
                    self._redact_value(str(name)): self._redact_value(item)
                    for name, item in value.items()
                }
            case list() | tuple() | set():
                return [self._redact_value(item) for item in value]
        return self._redact(str(value))


_redacting_processor = _RedactingProcessor()


def set_secrets_provider(secrets: SecretsProvider) -> None:
    """Set the function that returns the secrets to redact."""
    _redacting_processor.secrets = secrets


def configure_logging(
    secrets: SecretsProvider, log_format: Literal["json", "text"] | None, *, verbose: bool
) -> None:
    """Set up logging. With no `log_format`, a terminal gets text and anything else JSON."""
    set_secrets_provider(secrets)
    is_terminal = sys.stderr.isatty()
    is_text = log_format == "text" if log_format else is_terminal
    processors: list[Processor] = [
        structlog.contextvars.merge_contextvars,
        structlog.stdlib.add_logger_name,
        structlog.stdlib.ProcessorFormatter.remove_processors_meta,
        # Richer traceback formatters print local variables, which can hold tokens.
        structlog.processors.format_exc_info,
        _redacting_processor,
        structlog.processors.add_log_level,
        structlog.processors.TimeStamper(fmt="iso", utc=True),
        structlog.dev.ConsoleRenderer(colors=is_terminal)
        if is_text
        else structlog.processors.JSONRenderer(),
    ]
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(structlog.stdlib.ProcessorFormatter(processors=processors))
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    # Drop a line that cannot be written. The default error handler would print it unredacted.
    logging.raiseExceptions = False
    logging.captureWarnings(capture=True)
    # Without a handler, DBOS would configure its own stream.
    logging.getLogger("dbos").addHandler(logging.NullHandler())
    logging.getLogger("asyncio").addFilter(_is_not_cancellation)

    level = logging.DEBUG if verbose else logging.INFO
    logger = logging.getLogger(LOGGER_NAME)
    logger.setLevel(level)
    structlog.configure(
        processors=[structlog.stdlib.ProcessorFormatter.wrap_for_formatter],
        wrapper_class=structlog.make_filtering_bound_logger(level),
        logger_factory=lambda *_: logger,
    )
    sys.excepthook = lambda *error: logger.critical("the service crashed", exc_info=error)
    threading.excepthook = lambda crash: logger.error("a thread crashed", exc_info=crash.exc_value)


def _is_not_cancellation(record: logging.LogRecord) -> bool:
    """Drop logged cancellations.

    A lost lease cancels work from inside and outside at once, and `gather` logs one as an error.
    """
    return not (record.exc_info and isinstance(record.exc_info[1], asyncio.CancelledError))


def get_log_context(key: str, request: Request) -> dict[str, str]:
    """Return the fields for every log line about `request`, whose inbox key is `key`."""
    fields = {"request": key}
    if key.startswith(DELIVERY_KEY_PREFIX):
        fields = {"delivery": key.removeprefix(DELIVERY_KEY_PREFIX).rpartition("/")[0]}
    if isinstance(request, JobRequest):
        name = request.repository.full_name
        fields |= {"repository": name, "command": request.command}
        if request.number:
            fields["case"] = f"{name}#{request.number}"
    return fields
