"""Queries on the private files that all machines share."""

from sqlmodel import Session, select

from app.store.tables.cluster import SharedFileRow


def get_file_versions(db: Session) -> dict[str, int]:
    return dict(db.exec(select(SharedFileRow.path, SharedFileRow.version)).all())


def get_file(path: str, db: Session) -> SharedFileRow:
    return db.get_one(SharedFileRow, path)


def save_file(path: str, version: int, content: bytes | None, db: Session) -> SharedFileRow:
    """Store a version of the file. A `content` of None records its deletion."""
    return db.merge(SharedFileRow(path=path, version=version, content=content))
