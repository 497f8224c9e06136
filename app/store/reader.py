"""Reads the database on a separate thread and connection, so that reads never delay a write."""

import asyncio
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from sqlmodel import Session

from app.store.database import Database


class DatabaseReader:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._engine = database.dialect.create_read_only_engine()
        self._executor = ThreadPoolExecutor(max_workers=1, thread_name_prefix="reader")
        self.busy_seconds = 0.0  # The total CPU time of its thread.

    async def run[T](self, query: Callable[[Session], T]) -> T:
        """Run `query` on one consistent snapshot of the database."""

        def run_in_session() -> T:
            with Session(self._engine) as session:
                try:
                    return query(session)
                finally:
                    self.busy_seconds = time.thread_time()

        with self._database.translate_outages():
            return await asyncio.get_running_loop().run_in_executor(self._executor, run_in_session)

    def close(self) -> None:
        self._executor.shutdown()
        self._engine.dispose()
