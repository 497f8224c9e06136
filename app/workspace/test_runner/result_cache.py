"""Stores test results in the cache, so that jobs can share them."""

from contextlib import ExitStack

from app.core.model import Model
from app.domain.test_results import TestRun
from app.workspace.cache import DirectoryCache

RESULT_FILE_NAME = "result.json"


class ObservedTestRun(Model):
    run: TestRun
    written: tuple[str, ...] = ()  # The files that a run of the whole suite wrote.


def load_cached_run(cache: DirectoryCache, key: str) -> ObservedTestRun | None:
    with ExitStack() as locks:
        directory = cache.get(key, locks)
        if directory is None:
            return None
        return ObservedTestRun.model_validate_json((directory / RESULT_FILE_NAME).read_bytes())


async def save_cached_run(cache: DirectoryCache, key: str, result: ObservedTestRun) -> None:
    with ExitStack() as locks:
        draft = cache.create_draft(locks)
        (draft / RESULT_FILE_NAME).write_text(result.model_dump_json())
        await cache.publish(draft, key)
