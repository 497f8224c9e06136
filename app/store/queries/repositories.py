"""The repositories that Janitor has seen."""

from sqlmodel import Session, select

from app.domain.records.repository_state import RepositoryState
from app.store.tables.records import RecordRow
from app.store.tables.repositories import RepositoryRow


def get_repository_names(db: Session) -> dict[int, list[str]]:
    """Return each repository's current and former names, in lower case, newest first."""
    return {row.id: row.names for row in db.exec(select(RepositoryRow))}


def list_repository_names(db: Session, repository_id: int) -> list[str]:
    """Return one repository's entry of `get_repository_names`."""
    return db.get_one(RepositoryRow, repository_id).names


def list_repository_states(db: Session) -> list[RepositoryState]:
    return [
        RepositoryState.model_validate(value)
        for value in db.exec(select(RecordRow.value).filter_by(kind=RepositoryState.KIND))
    ]
