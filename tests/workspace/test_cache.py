import os
from contextlib import ExitStack

from app.workspace.cache import DirectoryCache


async def publish_entry(cache, name, locks, content="x"):
    draft = cache.create_draft(locks)
    (draft / "data").write_text(content * 100_000)
    return await cache.publish(draft, name)


async def test_publish_evicts_least_recently_used_unlocked_entry(tmp_path):
    cache = DirectoryCache(tmp_path, 350_000)
    with ExitStack() as job_locks:
        for age, name in enumerate(["in use", "old", "used again"]):
            with ExitStack() as locks:
                os.utime(
                    await publish_entry(cache, name, job_locks if name == "in use" else locks),
                    (age, age),
                )
        with ExitStack() as locks:
            cache.get("used again", locks)
        await publish_entry(cache, "new", job_locks)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["in use", "new", "used again"]


async def test_first_publish_wins_and_unused_draft_is_evicted(tmp_path):
    with ExitStack() as locks:
        await publish_entry(DirectoryCache(tmp_path, 10**9), "name", locks, "a")
        second_entry = await publish_entry(DirectoryCache(tmp_path, 10**9), "name", locks, "b")
        assert (
            (tmp_path / "name/data").read_text()[0],
            (second_entry / "data").read_text()[0],
        ) == (
            "a",
            "b",
        )
    with ExitStack() as locks:
        await publish_entry(DirectoryCache(tmp_path, 10**9), "other", locks)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["name", "other"]
