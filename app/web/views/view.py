"""Views: functions from the database to a model, served as HTML at `/x` and JSON at `/api/x`.

The field names of a view's model are the keys of the JSON API.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any

from pydantic import BaseModel, Field, ValidationError
from sqlmodel import Session

from app.core.bot import BotRegistry
from app.core.errors import JanitorError
from app.core.record import Record
from app.core.requests import JobRequest
from app.domain.cases import HUMAN_OWNER
from app.domain.limits.throttling import BotPauses
from app.domain.records.repository_state import RepositoryState
from app.domain.states.bots import RepositoryBotStates
from app.store.queries.dashboard.controls import list_pending_controls
from app.store.queries.dashboard.jobs import list_active_topics
from app.store.queries.dashboard.records import (
    find_repository_record_row,
    get_record_values_by_repository,
)

DatabaseId = Annotated[int, Field(ge=0, lt=2**63)]  # The range of an SQLite integer.


class BadRequestError(JanitorError):
    """An invalid HTTP request. `status` is the status code of the response."""

    status = 400


class PageNotFoundError(BadRequestError):
    status = 404


class RequestConflictError(BadRequestError):
    status = 409


@dataclass(frozen=True)
class ViewContext:
    """The input of a view. Views run on the database reader's thread, and `db` is read-only."""

    db: Session
    registry: BotRegistry
    repositories: Mapping[int, RepositoryState]  # All known repositories by ID, sorted by name.
    selected_repository: RepositoryState | None  # From `?repo=`, or `{owner}/{name}` in the path.
    parameters: Mapping[str, str]  # The non-empty path and query parameters.
    # `repositories`, and the deleted ones whose names have been reused.
    all_repositories: Mapping[int, RepositoryState]

    @property
    def visible_repositories(self) -> list[RepositoryState]:
        if self.selected_repository:
            return [self.selected_repository]
        return list(self.repositories.values())

    @property
    def scope(self) -> dict[str, Any]:
        """The query filter for the selected repository. It is empty if none is selected."""
        if self.selected_repository:
            return {"repository_id": self.selected_repository.repository.id}
        return {}

    @cached_property
    def active_topics(self) -> frozenset[str]:
        """The topics that have an active job, in any repository."""
        return frozenset(list_active_topics(self.db))

    def list_pending_commands(self, repository_id: int, number: int) -> list[str]:
        """Return the commands of the controls on a case that have not run yet, oldest first."""
        return [
            "dismiss" if request.command == "attended" else request.command
            for request in self._pending_controls
            if (request.repository.id, request.number) == (repository_id, number)
        ]

    @cached_property
    def _pending_controls(self) -> list[JobRequest]:
        return list_pending_controls(self.db)

    def get_repository_bots(self, repository_id: int) -> RepositoryBotStates:
        pauses = BotPauses.model_validate(self._pause_values.get(repository_id, {}))
        return RepositoryBotStates(self.all_repositories[repository_id], pauses)

    @cached_property
    def _pause_values(self) -> dict[int, Any]:
        return get_record_values_by_repository(self.db, {}, BotPauses.KIND)

    def get_repository_name(self, repository_id: int) -> str:
        state = self.repositories.get(repository_id)
        return state.repository.full_name if state else ""

    def get_bot_title(self, bot_key: str) -> str:
        """Return the bot's title. Any other `bot_key`, such as a login, is returned unchanged."""
        if bot := self.registry.find_bot(bot_key):
            return bot.title
        return "People" if bot_key == HUMAN_OWNER else bot_key

    def get_bot_display_name(self, bot_key: str) -> str:
        """Like `get_bot_title`, with the title's plain meaning."""
        bot = self.registry.find_bot(bot_key)
        return bot.display_name if bot else self.get_bot_title(bot_key)

    def get_bot_key(self, command: str) -> str:
        """Return the key of the bot for `command`, or `command` if it no longer exists."""
        if command in self.registry.commands:
            return self.registry.get_bot_for_command(command).key
        return command

    def parse_parameters[M: BaseModel](self, model_class: type[M]) -> M:
        return parse_fields(model_class, self.parameters)

    def get_record[R: Record](
        self, record_class: type[R], repository_id: int, key: str | int = ""
    ) -> R | None:
        row = find_repository_record_row(self.db, repository_id, record_class.KIND, str(key))
        return record_class.model_validate(row.value) if row else None


@dataclass(frozen=True)
class View:
    path: str
    template: str  # The template receives the model as `view`.
    read: Callable[[ViewContext], BaseModel]
    api_path: str = ""  # The default is "/api" followed by `path`.


def parse_fields[M: BaseModel](model_class: type[M], values: Mapping[str, str]) -> M:
    """Validate `values`. Raise BadRequestError for the first missing or invalid field."""
    try:
        return model_class.model_validate(values)
    except ValidationError as error:
        detail = error.errors()[0]
        field_name = detail["loc"][0]
        if detail["type"] == "missing":
            raise BadRequestError(f"`{field_name}` is missing.") from error
        raise BadRequestError(f"`{field_name}` is not valid.", f"{detail['msg']}.") from error
