from contextlib import closing

import pytest

from app.store.database import Database


@pytest.fixture(scope="session")
def migrated_url(postgres):
    url = postgres.create_database()
    with closing(Database(url)) as database:
        database.schema.migrate()
    return url


@pytest.fixture
def postgres_url(postgres, migrated_url):
    """Return a copy of a migrated database, because no test here covers migrations."""
    return postgres.create_database(copy_of=migrated_url)
