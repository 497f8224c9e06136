"""Offset pagination."""

from typing import Any

from sqlalchemy import Select


def paginate[Query: Select[Any]](query: Query, page: int, page_size: int) -> Query:
    """Limit `query` to the 1-based `page`, plus one row that shows whether a next page exists."""
    return query.offset((page - 1) * page_size).limit(page_size + 1)
