from app.jobs.stages.git_object_store import GitObjectStore
from app.store.queries.checkpoints import CheckpointQueries
from tests.support.repositories.git import LocalRepo


async def test_restore_includes_blob_that_source_mirror_had_on_other_branch(database, tmp_path):
    origin = LocalRepo.create(tmp_path / "origin", {"a.txt": "one\n"})
    destination = await origin.open_or_create_job_repository(tmp_path / "elsewhere")
    start = origin.head
    origin.commit({"duplicate.txt": "A note.\n"})
    source = await origin.open_or_create_job_repository(tmp_path / "here")
    object_store = await GitObjectStore.restore(CheckpointQueries(database, "work"), source.run)
    object_store.fetched_commits.add(start)
    head = await source.commit_files(start, {"note.txt": b"A note.\n"})
    rows = await object_store.collect_unstored_objects(head)
    await database.run(lambda db: db.add_all(rows))

    await GitObjectStore.restore(CheckpointQueries(database, "work"), destination.run)

    assert await destination.read_file(head, "note.txt") == b"A note.\n"
