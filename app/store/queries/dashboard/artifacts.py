"""Queries on the sizes of stored artifacts."""

from collections.abc import Sequence

from sqlmodel import Session, col, func, select

from app.store.queries.dashboard.pagination import paginate
from app.store.queries.statistics import RepositoryFilter
from app.store.tables.artifacts import ArtifactKind, ArtifactRow


def list_largest_artifacts(
    db: Session, scope: RepositoryFilter, kind: ArtifactKind | None, page: int, page_size: int
) -> Sequence[ArtifactRow]:
    """Return one page of artifacts, plus one row if a next page exists."""
    query = select(ArtifactRow).filter_by(**scope)
    if kind is not None:
        query = query.filter_by(kind=kind)
    query = query.order_by(col(ArtifactRow.size).desc(), col(ArtifactRow.id))
    return db.exec(paginate(query, page, page_size)).all()


def sum_artifact_bytes(db: Session) -> int:
    """Return the total size of all repositories' artifacts."""
    return db.exec(select(func.sum(col(ArtifactRow.size)))).one() or 0


def sum_artifacts_by_kind(
    db: Session, scope: RepositoryFilter
) -> Sequence[tuple[ArtifactKind, int, int]]:
    """Return each kind with its artifact count and total size in bytes."""
    query = select(col(ArtifactRow.kind), func.count(), func.sum(col(ArtifactRow.size)))
    return db.exec(query.filter_by(**scope).group_by(ArtifactRow.kind)).all()
