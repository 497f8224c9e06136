import time
from contextlib import closing

from app.jobs.context.settings_loader import SettingsFileLoader
from app.store.database import Database


async def test_settings_change_read_by_one_worker_is_visible_to_others(
    github, repo, api, postgres_url
):
    maintainer = repo.add_user("maintainer", role="write")
    started_at = time.time()
    with closing(Database(postgres_url)) as database:
        database.schema.migrate()
        first_loader = SettingsFileLoader(database)
        second_loader = SettingsFileLoader(database)
        assert await second_loader.load_current(api, started_at) is None

        await maintainer.push("main", {".github/janitor.yml": "shadow: true"})
        await first_loader.load_current(api, time.time())

        assert (await second_loader.load_current(api, started_at)).content == b"shadow: true"
        call_count = len(github.calls)
        assert await second_loader.load_current(api, started_at) == await first_loader.load_current(
            api, started_at
        )
        assert len(github.calls) == call_count
