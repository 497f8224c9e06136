"""Restores the released version's state, as if its service had stopped a minute ago."""

import json
import re
import shutil
import sqlite3
from contextlib import closing
from datetime import UTC, date, datetime, timedelta
from pathlib import Path

import psycopg

from tests.compat.github_state import load_site

STATE_DIRECTORY = Path(__file__).parent / "data/state"
GITHUB_URL_PLACEHOLDER = "http://github.invalid"
DOWNTIME = timedelta(minutes=1)

TIMESTAMP = re.compile(r"\d{4}-\d\d-\d\d([ T])\d\d:\d\d:\d\d")
SQL_DATE = re.compile(r"(?<=')\d{4}-\d\d-\d\d(?=')")
SQL_EPOCH_MILLISECONDS = re.compile(r"(?<=[(,])1\d{12}(?=[,)])")


def shift_times(text, offset):
    """Add `offset` seconds to every time, so that no retention period or timer has expired."""
    text = TIMESTAMP.sub(
        lambda match: (datetime.fromisoformat(match[0]) + offset).isoformat(match[1]), text
    )
    text = SQL_DATE.sub(lambda match: (date.fromisoformat(match[0]) + offset).isoformat(), text)
    return SQL_EPOCH_MILLISECONDS.sub(
        lambda match: str(int(match[0]) + offset // timedelta(milliseconds=1)), text
    )


async def restore_released_state(github, state_directory, postgres_url=None):
    """Fill the simulator, `state_directory` and the database. Return the repositories by name."""
    exported_at = datetime.fromisoformat(
        json.loads((STATE_DIRECTORY / "github.json").read_text())["exported_at"]
    )
    offset = timedelta(seconds=(datetime.now(UTC) - DOWNTIME - exported_at) // timedelta(seconds=1))

    def read_fixture(name):
        text = (STATE_DIRECTORY / name).read_text()
        return shift_times(text, offset).replace(GITHUB_URL_PLACEHOLDER, github.site.url)

    state_directory.mkdir(mode=0o700)
    shutil.copytree(STATE_DIRECTORY / "security", state_directory / "security")
    if postgres_url:
        with psycopg.connect(postgres_url) as connection:
            connection.execute(read_fixture("postgres.sql"))
    else:
        for file_name, dump_name in (
            ("janitor.db", "sqlite.sql"),
            ("janitor.queues.db", "sqlite_queues.sql"),
        ):
            with closing(sqlite3.connect(state_directory / file_name)) as connection:
                connection.executescript(read_fixture(dump_name))
    return await load_site(github.site, json.loads(read_fixture("github.json")), STATE_DIRECTORY)
