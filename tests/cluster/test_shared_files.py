"""Two machines' state directories, on one PostgreSQL."""

import asyncio
from contextlib import closing

import pytest

from app.jobs.shared_files import SharedFileSync
from app.settings.credentials import CREDENTIALS_FILE
from app.store.database import Database

LOGIN = "agents/login/auth.json"


@pytest.fixture
def machines(tmp_path, postgres_url):
    with closing(Database(postgres_url)) as first, closing(Database(postgres_url)) as second:
        first.schema.migrate()
        for name in ("one", "other"):
            (tmp_path / name / LOGIN).parent.mkdir(parents=True)
        yield (
            (SharedFileSync(tmp_path / "one", first), first),
            (SharedFileSync(tmp_path / "other", second), second),
        )


async def sync_machines(*machines):
    for files, database in machines:
        await files.sync_files(database)


async def test_sync_replicates_only_credentials(machines):
    (first, _), (second, _) = machines
    (first.state_directory / CREDENTIALS_FILE).write_text("dummy credentials")
    (first.state_directory / "access-key").write_text("a dummy key")

    await sync_machines(*machines)

    assert (second.state_directory / CREDENTIALS_FILE).read_text() == "dummy credentials"
    assert (second.state_directory / CREDENTIALS_FILE).stat().st_mode & 0o777 == 0o600
    assert not (second.state_directory / "access-key").exists()


async def test_sync_replicates_deletion(machines):
    (first, _), (second, _) = machines
    (first.state_directory / CREDENTIALS_FILE).write_text("dummy credentials")
    await sync_machines(*machines)

    (second.state_directory / CREDENTIALS_FILE).unlink()
    await sync_machines(*reversed(machines))

    assert not (first.state_directory / CREDENTIALS_FILE).exists()


async def test_concurrent_login_refreshes_use_latest_token(machines):
    async def refresh_login(files):
        async with files.lock_login_refresh():
            previous_token = (files.state_directory / LOGIN).read_text()
            await asyncio.sleep(0.05)
            (files.state_directory / LOGIN).write_text(f"{previous_token}+")
            return previous_token

    (machines[0][0].state_directory / LOGIN).write_text("token")
    await sync_machines(*machines)

    assert sorted(await asyncio.gather(*(refresh_login(files) for files, _ in machines))) == [
        "token",
        "token+",
    ]
