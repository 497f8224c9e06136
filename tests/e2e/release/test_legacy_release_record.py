"""Resumes release records written by older versions, which lack the commit inspection field."""

import json
import sqlite3
from contextlib import closing
from datetime import UTC, datetime

from tests.support.scripts.releases import (
    DRAFT_OPERATION,
    PACKAGE,
    PUBLISH_OPERATION,
    TAG_OPERATIONS,
    create_released_repository,
    push_to_main,
    wait_for_status,
)

COMMAND_WRITES = ("eyes", "comment")


async def resume_release(scenario, stage, commit):
    """Store v1.2.1 at `stage` without an inspection, post `/janitor release`, return the issue."""
    stored_at = f"{datetime.now(UTC):%Y-%m-%d %H:%M:%S.%f}"
    record = {
        "id": "stored",
        "since": f"{stored_at}Z",
        "covers": f"{stored_at}Z",
        "stage": stage,
        "commit": commit,
    }
    record |= {"tag": "v1.2.1", "previous": "v1.2.0", "notes": "- round half up"}
    row = (scenario.repo.id, "release under way", "", json.dumps(record), stored_at)
    with (
        closing(sqlite3.connect(scenario.service.state / "janitor.db", timeout=30)) as database,
        database,
    ):
        database.execute(
            "INSERT INTO record (repository_id, kind, key, value, updated_at) VALUES (?, ?, "
            "?, ?, ?)",
            row,
        )
    return await scenario.post_command("/janitor release")


async def test_legacy_record_with_tag_and_draft_is_published(scenario):
    repo = await create_released_repository(scenario)
    head = await push_to_main(scenario, "fix: round half up")
    await scenario.maintainer.tag("v1.2.1")
    draft = await scenario.maintainer.release("v1.2.1", draft=True)

    await wait_for_status(scenario, await resume_release(scenario, "publishing", head), "✅")

    await scenario.assert_writes(*COMMAND_WRITES, PUBLISH_OPERATION)
    assert repo.releases[1:] == [draft]


async def test_legacy_record_with_skip_ci_head_commit_is_prepared_and_published(scenario):
    repo = await create_released_repository(scenario)
    head = await push_to_main(scenario, "fix: round half up [skip actions]")

    issue = await resume_release(scenario, "checking", head)
    await scenario.assert_writes(*COMMAND_WRITES, "push", "pull", "check")
    await repo.get_or_create_ci().report_check(
        await scenario.maintainer.merge(repo.pulls[0]), "test", "success"
    )

    await wait_for_status(scenario, issue, "✅")
    await scenario.assert_writes(*TAG_OPERATIONS, DRAFT_OPERATION, PUBLISH_OPERATION)


async def test_legacy_record_with_stale_version_is_prepared_before_tagging(scenario):
    repo = await create_released_repository(scenario, PACKAGE)
    head = await push_to_main(scenario, "fix: round half up")

    await resume_release(scenario, "checking", head)

    await scenario.assert_writes(*COMMAND_WRITES, "push", "pull", "check")
    assert b'version = "1.2.1"' in await repo.read_file(repo.pulls[0].head, "pyproject.toml")
