"""Queries on the cache of each repository's open and closed issues."""

from collections.abc import Collection, Sequence
from typing import Any

from sqlmodel import Session, col, select
from sqlmodel.sql.expression import SelectOfScalar

from app.core.clock import now
from app.store.dialects import create_insert
from app.store.tables.issues import IssueRow


def _select_existing_issues(repository_id: int) -> SelectOfScalar[IssueRow]:
    query = select(IssueRow).filter_by(repository_id=repository_id, gone=False)
    return query.order_by(col(IssueRow.number))


def find_issue(repository_id: int, number: int, db: Session) -> IssueRow | None:
    """Return the issue's row, even if it is marked as deleted."""
    return db.get(IssueRow, (repository_id, number))


def list_issues(repository_id: int, numbers: Collection[int], db: Session) -> Sequence[IssueRow]:
    """Return the issues with `numbers`, which may include values outside SQL's integer range."""
    valid_numbers = [number for number in numbers if 0 < number < 2**31]
    query = _select_existing_issues(repository_id).where(col(IssueRow.number).in_(valid_numbers))
    return db.exec(query).all()


def list_issues_after(
    repository_id: int, after_number: int, limit: int, db: Session
) -> Sequence[IssueRow]:
    query = _select_existing_issues(repository_id).where(col(IssueRow.number) > after_number)
    return db.exec(query.limit(limit)).all()


def upsert_issues(rows: Sequence[dict[str, Any]], db: Session) -> None:
    """Store `rows`. If they overwrite a newer change, the next sync corrects that."""
    if not rows:
        return
    statement = create_insert(db.get_bind().dialect.name, IssueRow)
    changes = {name: statement.excluded[name] for name in ("title", "body", "state", "updated_at")}
    db.connection().execute(
        statement.on_conflict_do_update(
            index_elements=["repository_id", "number"], set_=changes, where=~col(IssueRow.gone)
        ),
        rows,
    )


def mark_issue_deleted(repository_id: int, number: int, db: Session) -> None:
    row = IssueRow(
        repository_id=repository_id,
        number=number,
        title="",
        body="",
        state="",
        updated_at=now(),
        gone=True,
    )
    db.merge(row)
