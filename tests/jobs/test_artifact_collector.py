import asyncio
import os
from contextlib import ExitStack, closing
from datetime import timedelta

import pytest
from sqlmodel import select

from app.core.clock import now
from app.domain.cases import CaseStage
from app.jobs.retention.artifact_collector import ArtifactCollector, ArtifactInUseError
from app.jobs.retention.policy import delete_expired_rows
from app.settings.layers import SettingsResolver
from app.settings.sections.service import ServiceSettings
from app.store.reader import DatabaseReader
from app.store.tables.artifacts import ArtifactRow
from app.store.tables.jobs import CheckpointRow, JobRow
from app.store.tables.transcripts import PatchRow, TranscriptRow
from app.workspace.cache import DirectoryCache
from bots import REGISTRY
from tests.support.dashboard import history

MEGABYTE = 10**6


class ArtifactFixture:
    def __init__(self, state, database, reader):
        self.state = state
        self.database = database
        self.cache = DirectoryCache(state / "cache", 10**9)
        self.settings = SettingsResolver(REGISTRY, None)
        self.collector = ArtifactCollector(state, database, reader, self.settings, self.cache)

    def create_directory(self, path, size=1000, days_ago=0):
        (self.state / path).mkdir(parents=True)
        (self.state / path / "content").write_bytes(os.urandom(size))
        os.utime(self.state / path, (history.get_past_time(days_ago).timestamp(),) * 2)

    async def create_job(self, job_id, number=None, *, size=1000, **fields):
        """Create a job with a repository, a checkpoint, a transcript and a patch."""
        self.create_directory(f"work/work{job_id}", size)
        await self.store_rows(
            history.make_job_row(1, job_id, number, **fields),
            CheckpointRow(work=f"work{job_id}", name="start", job_id=job_id),
            TranscriptRow(job_id=job_id, at=now(), stage="Plan", kind="message", text="Reading."),
            PatchRow(job_id=job_id, added=1, removed=0, text="+x"),
        )

    async def store_rows(self, *rows):
        await self.database.run(lambda db: db.add_all(rows))

    async def load_rows(self, table):
        return await self.database.run(lambda db: db.exec(select(table)).all())

    async def collect_artifacts(self, days_ahead=0):
        await self.collector.collect_garbage(now() + timedelta(days=days_ahead))
        return {f"{row.kind} {row.name}": row for row in await self.load_rows(ArtifactRow)}

    def list_paths(self):
        return {str(path.relative_to(self.state)) for path in self.state.glob("*/*")}


@pytest.fixture
def artifacts(tmp_path, database):
    with closing(DatabaseReader(database)) as reader:
        yield ArtifactFixture(tmp_path, database, reader)


@pytest.mark.parametrize(
    ("job", "case", "reason"),
    [
        ({"days_ago": 6}, None, "Kept for 7 days after its job ended."),
        ({"days_ago": 8}, None, None),
        (
            {"days_ago": 90, "ended": False},
            {"days_ago": 80},
            "An unfinished job is using it.",
        ),
        ({"days_ago": 90}, {"days_ago": 90, "stage": CaseStage.REVIEW}, "Its case is open."),
        ({"days_ago": 90}, {"days_ago": 6}, "Kept for 7 days after its case ended."),
        ({"days_ago": 90}, {"days_ago": 8, "stage": CaseStage.DECLINED}, None),
        ({"days_ago": 6}, {"days_ago": 90}, "Kept for 7 days after its job ended."),
    ],
)
async def test_job_artifacts_expire_a_week_after_job_and_case_end(artifacts, job, case, reason):
    await artifacts.create_job(1, 7, **job)
    await artifacts.store_rows(
        history.make_case_row(2, 7, stage=CaseStage.REVIEW),
        *([history.make_case_row(1, 7, **case)] if case else []),
    )

    await delete_expired_rows(artifacts.database, now())
    rows_by_name = await artifacts.collect_artifacts()

    assert {name: row.why for name, row in rows_by_name.items()} == (
        {"work work1": reason, "transcript 1": reason} if reason else {}
    )
    assert artifacts.list_paths() == ({"work/work1"} if reason else set())
    assert [
        len(await artifacts.load_rows(table)) for table in (CheckpointRow, TranscriptRow, PatchRow)
    ] == [bool(reason)] * 3


async def test_unused_artifacts_expire_except_private_findings(artifacts):
    for path in ("work/orphan", "mirrors/1.git", "security/1-abc"):
        artifacts.create_directory(path)
    with ExitStack() as stack:
        await artifacts.cache.publish(artifacts.cache.create_draft(stack), "packages")

    assert set(await artifacts.collect_artifacts(6)) == {
        "work orphan",
        "mirror 1.git",
        "cache packages",
        "embargo 1-abc",
    }
    assert set(await artifacts.collect_artifacts(29)) == {
        "mirror 1.git",
        "cache packages",
        "embargo 1-abc",
    }
    assert set(await artifacts.collect_artifacts(5000)) == {"embargo 1-abc"}
    assert artifacts.list_paths() == {"security/1-abc"}


@pytest.mark.parametrize(
    ("megabytes", "expected_paths"),
    [
        (6.5, {"work/work1", "work/work2", "work/work3", "mirrors/2.git"}),
        (5.5, {"work/work1", "work/work3", "mirrors/2.git"}),
        (4.5, {"work/work1", "mirrors/2.git"}),
        (3.5, {"work/work1"}),
        (0.1, set()),
    ],
)
async def test_disk_cap_evicts_oldest_first_and_open_cases_last(
    artifacts, megabytes, expected_paths
):
    await artifacts.store_rows(history.make_case_row(1, 7, stage=CaseStage.REVIEW))
    await artifacts.create_job(1, 7, days_ago=6, size=MEGABYTE)
    await artifacts.create_job(2, days_ago=5, size=MEGABYTE)
    await artifacts.create_job(3, days_ago=4, size=MEGABYTE)
    await artifacts.create_job(4, days_ago=9, size=MEGABYTE, ended=False)
    artifacts.create_directory("mirrors/2.git", MEGABYTE, days_ago=1)
    artifacts.create_directory("security/2-abc", MEGABYTE, days_ago=99)
    artifacts.settings.service = ServiceSettings(disk_cap_gb=megabytes / 1000)

    await artifacts.collect_artifacts()

    assert artifacts.list_paths() == expected_paths | {"work/work4", "security/2-abc"}


@pytest.mark.parametrize("name", ["work work1", "mirror 1.git", "embargo 1-abc"])
async def test_remove_refuses_artifact_used_by_retry_after_scan(artifacts, name):
    await artifacts.create_job(1)
    artifacts.create_directory("mirrors/1.git")
    artifacts.create_directory("security/1-abc")
    rows_by_name = await artifacts.collect_artifacts()
    await artifacts.store_rows(
        history.make_job_row(1, 2, ended=False).sqlmodel_update({"work": "work1"})
    )

    with pytest.raises(ArtifactInUseError):
        await artifacts.collector.remove_artifact(rows_by_name[name].id)

    assert artifacts.list_paths() == {"work/work1", "mirrors/1.git", "security/1-abc"}


async def test_cache_entry_is_kept_while_job_holds_it(artifacts):
    with ExitStack() as stack:
        await artifacts.cache.publish(artifacts.cache.create_draft(stack), "packages")
        [artifact] = (await artifacts.collect_artifacts(31)).values()
        with pytest.raises(ArtifactInUseError):
            await artifacts.collector.remove_artifact(artifact.id)

    assert await artifacts.collector.remove_artifact(artifact.id)
    assert artifacts.list_paths() == set()


async def test_mirror_removal_deletes_borrowers_and_resets_retries(artifacts):
    await artifacts.create_job(1)
    artifacts.create_directory("mirrors/1.git")
    rows_by_name = await artifacts.collect_artifacts()
    await artifacts.create_job(2)  # This job is created after the scan.

    await artifacts.collector.remove_artifact(rows_by_name["mirror 1.git"].id)

    assert artifacts.list_paths() == {"work/work2"}
    assert await artifacts.load_rows(CheckpointRow) == []
    assert not {job.work for job in await artifacts.load_rows(JobRow)} & {"work1", "work2"}


async def test_symlink_is_neither_measured_nor_followed(artifacts):
    artifacts.create_directory("elsewhere/target", MEGABYTE)
    await artifacts.create_job(1)
    (artifacts.state / "work/work1/link").symlink_to(artifacts.state / "elsewhere")
    artifact = (await artifacts.collect_artifacts())["work work1"]

    await artifacts.collector.remove_artifact(artifact.id)

    assert artifact.size < MEGABYTE
    assert artifacts.list_paths() == {"elsewhere/target"}


@pytest.mark.parametrize("name", ["", "work1", "work/work1", "../janitor.db"])
async def test_remove_rejects_path_as_id(artifacts, name):
    await artifacts.create_job(1)
    await artifacts.collect_artifacts()

    assert not await artifacts.collector.remove_artifact(name)
    assert artifacts.list_paths() == {"work/work1"}


async def test_collection_without_changes_writes_nothing(artifacts):
    await artifacts.create_job(1, ended=False)
    artifacts.create_directory("mirrors/1.git")
    await artifacts.collect_artifacts()
    version = artifacts.database.commits.version

    await artifacts.collect_artifacts()
    await asyncio.sleep(0)

    assert artifacts.database.commits.version == version
