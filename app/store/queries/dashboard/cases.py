"""Queries that list, count and search cases."""

import unicodedata
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from sqlalchemy import ColumnElement, String
from sqlalchemy.orm import class_mapper
from sqlmodel import Session, and_, col, func, or_, select
from sqlmodel.sql.expression import SelectOfScalar

from app.domain.cases import CaseStage
from app.store.queries.dashboard.pagination import paginate
from app.store.queries.statistics import RepositoryFilter
from app.store.tables.cases import CaseRow

PRIMARY_KEY_COLUMNS = class_mapper(CaseRow).primary_key
# Phones and word processors substitute these while typing.
ASCII_BY_PUNCTUATION = {
    "\u2018": "'",
    "\u2019": "'",
    "\u02bc": "'",
    "\u201c": '"',
    "\u201d": '"',
    "\u2013": "-",
    "\u2014": "-",
}


def find_case_row(db: Session, repository_id: int, number: int) -> CaseRow | None:
    return db.get(CaseRow, (repository_id, number))


def list_recent_cases(
    db: Session, scope: RepositoryFilter, limit: int, **filters: str | bool
) -> Sequence[CaseRow]:
    """Return the cases whose columns equal `filters`, ordered by `since`, newest first."""
    return db.exec(_select_recent_cases(scope, **filters).limit(limit)).all()


def count_cases_in_stage(db: Session, scope: RepositoryFilter, stage: CaseStage) -> int:
    query = select(func.count()).select_from(CaseRow).filter_by(**scope, stage=stage)
    return db.exec(query).one()


def count_cases_by_stage(db: Session, scope: RepositoryFilter) -> dict[str, int]:
    query = select(CaseRow.stage, func.count()).filter_by(**scope).group_by(CaseRow.stage)
    return dict(db.exec(query).all())


def count_cases_by_owner(db: Session, scope: RepositoryFilter) -> dict[str, int]:
    query = select(CaseRow.owner, func.count()).filter_by(**scope).group_by(CaseRow.owner)
    return dict(db.exec(query).all())


def search_case_rows(
    db: Session,
    scope: RepositoryFilter,
    *,
    stages: Sequence[CaseStage],
    owner: str,
    repository_ids_by_term: Mapping[str, Sequence[int]],
    exact_numbers: Collection[int],
    page: int,
    page_size: int,
) -> Sequence[CaseRow]:
    """Return one page of matching cases, plus one row if a next page exists.

    A case matches a term if its `words` contain the term, or it is in one of the term's
    repositories. It must match every term. An empty `owner` matches all owners.
    Cases whose number is in `exact_numbers` come first.
    """
    query = _select_recent_cases(scope)
    if owner:
        query = query.filter_by(owner=owner)
    query = query.where(col(CaseRow.stage).in_(stages))
    for term, repository_ids in repository_ids_by_term.items():
        is_in_repository = col(CaseRow.repository_id).in_(repository_ids)
        query = query.where(or_(_build_term_condition(term), is_in_repository))
    order: list[ColumnElement[Any]] = [col(CaseRow.since).desc()]
    if exact_numbers:
        order.insert(0, col(CaseRow.number).in_(exact_numbers).desc())
    query = query.order_by(None).order_by(*order)

    # Paginate the primary keys first: sorting whole rows would read every matching case.
    keys = paginate(query, page, page_size).with_only_columns(*PRIMARY_KEY_COLUMNS).subquery()
    has_same_key = and_(*(column == keys.c[column.name] for column in PRIMARY_KEY_COLUMNS))
    page_query = select(CaseRow).join(keys, has_same_key).order_by(*order)
    return db.exec(page_query).all()


def _build_term_condition(term: str) -> ColumnElement[bool]:
    """Match `term` in either Unicode normal form, with ASCII or typographic punctuation."""
    term = term.translate(str.maketrans(ASCII_BY_PUNCTUATION))
    words: Any = col(CaseRow.words)
    for character, replacement in ASCII_BY_PUNCTUATION.items():
        if replacement in term:
            words = func.replace(words, character, replacement, type_=String)
    variants = {unicodedata.normalize("NFC", term), unicodedata.normalize("NFD", term)}
    return or_(*(words.contains(variant, autoescape=True) for variant in sorted(variants)))


def _select_recent_cases(scope: RepositoryFilter, **filters: str | bool) -> SelectOfScalar[CaseRow]:
    return select(CaseRow).filter_by(**scope, **filters).order_by(col(CaseRow.since).desc())
