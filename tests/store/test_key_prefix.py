import pytest
from sqlalchemy import create_engine, select

from app.store.queries.dashboard.jobs import build_key_prefix_condition
from app.store.tables.inbox import InboxRow


def compare_without_punctuation(first, second):
    """Approximate the collation of a locale such as en_US, which PostgreSQL often has."""
    first_key = list(filter(str.isalnum, first))
    second_key = list(filter(str.isalnum, second))
    if first_key == second_key:
        return 0
    return -1 if first_key < second_key else 1


@pytest.mark.parametrize("collation", ["binary", "locale"])
def test_key_prefix_condition_matches_same_keys_in_each_collation(collation):
    keys = ["delivery 0a/0", "question 0a/0", "question ff/0", "sweep 0a/0"]
    engine = create_engine("sqlite://")
    with engine.connect() as connection:
        connection.connection.create_collation("locale", compare_without_punctuation)
        connection.exec_driver_sql(f"CREATE TABLE inbox (key TEXT COLLATE {collation})")
        connection.exec_driver_sql("INSERT INTO inbox VALUES (?)", [(key,) for key in keys])
        query = select(InboxRow.key).where(build_key_prefix_condition("question "))
        matched_keys = connection.scalars(query).all()
    engine.dispose()

    assert matched_keys == ["question 0a/0", "question ff/0"]
