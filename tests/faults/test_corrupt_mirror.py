"""A mirror is only a cache, so Janitor repairs any corruption automatically."""

import shutil

import pytest

from app.core.errors import JanitorError
from app.demo.model import ReturnHttpStatus
from app.git.command import GitCommandError
from app.git.mirror import GitRemote, MirrorCorruptedError, MirrorStore
from tests.support.repositories.git import LocalRepo
from tests.support.scripts.refactor import FILES, SETTINGS, script_refactor

MAIN = "refs/heads/main"
TEXT = "".join(f"line {number}\n" for number in range(2000))


def create_file_corrupter(pattern, transform):
    """Return a function that rewrites the files matching `pattern`. None deletes a file."""

    def corrupt(directory):
        files = list(directory.glob(pattern))
        assert files
        for file in files:
            content = transform(file.read_bytes())
            file.unlink()
            if content is not None:
                file.write_bytes(content)

    return corrupt


def flip_middle_bytes(data):
    middle = len(data) // 2
    return (
        data[:middle]
        + bytes(byte ^ 0xFF for byte in data[middle : middle + 8])
        + data[middle + 8 :]
    )


def create_stale_locks(directory):
    for name in ("config.lock", "packed-refs.lock", "shallow.lock", "objects/pack/tmp_pack_x"):
        (directory / name).touch()
    next(directory.rglob("tip")).with_suffix(".lock").touch()


def pack_refs(directory):
    tip = next(directory.rglob("tip"))
    (directory / "packed-refs").write_text(
        f"{tip.read_text().strip()} {tip.relative_to(directory)}\n"
    )
    tip.unlink()


CORRUPTIONS = {
    "flipped bits in a pack": create_file_corrupter("objects/pack/*.pack", flip_middle_bytes),
    "truncated pack": create_file_corrupter(
        "objects/pack/*.pack", lambda data: data[: len(data) // 2]
    ),
    "an empty pack": create_file_corrupter("objects/pack/*.pack", lambda _: b""),
    "no pack": create_file_corrupter("objects/pack/*.pack", lambda _: None),
    "a garbled index": create_file_corrupter("objects/pack/*.idx", lambda data: b"x" * len(data)),
    "no index": create_file_corrupter("objects/pack/*.idx", lambda _: None),
    "no HEAD": create_file_corrupter("HEAD", lambda _: None),
    "an empty HEAD": create_file_corrupter("HEAD", lambda _: b""),
    "no config": create_file_corrupter("config", lambda _: None),
    "a garbled config": create_file_corrupter("config", lambda _: b"[\0\xff"),
    "an empty ref": create_file_corrupter("refs/fetched/*/tip", lambda _: b""),
    "dangling ref": create_file_corrupter("refs/fetched/*/tip", lambda _: b"1" * 40 + b"\n"),
    "packed refs": pack_refs,
    "stale locks": create_stale_locks,
    "no objects": lambda directory: shutil.rmtree(directory / "objects"),
    "no refs": lambda directory: shutil.rmtree(directory / "refs"),
    "no directory": shutil.rmtree,
}


@pytest.fixture
def origin(tmp_path):
    return LocalRepo.create(tmp_path / "origin", {"a": TEXT})


@pytest.fixture
async def mirror(tmp_path, origin):
    mirror = MirrorStore(tmp_path / "mirrors").get_mirror("1")
    await mirror.fetch(GitRemote(str(origin.path)), MAIN)
    return mirror


@pytest.mark.parametrize("has_new_commit", [False, True], ids=["nothing new", "a new commit"])
@pytest.mark.parametrize("corruption", CORRUPTIONS)
async def test_corrupt_mirror_is_readable_by_second_attempt(
    tmp_path, origin, mirror, corruption, has_new_commit
):
    first_commit = origin.head
    CORRUPTIONS[corruption](mirror.directory)
    if has_new_commit:
        origin.commit({"a": TEXT + "more\n"})

    async def run_job():
        git = await mirror.open_or_create_job_repository(tmp_path / "job")
        async with mirror.repair_on_error():
            assert await mirror.fetch(GitRemote(str(origin.path)), MAIN) == {MAIN: origin.head}
            return await git.read_file(first_commit, "a")

    try:
        content = await run_job()
    except MirrorCorruptedError:
        content = await run_job()
    assert content == TEXT.encode()


async def test_mirror_repair_keeps_intact_packs_and_notifies_every_job(tmp_path, origin, mirror):
    remote = GitRemote(str(origin.path))
    first_commit = origin.head
    [old_pack] = mirror.directory.glob("objects/pack/*.pack")
    origin.commit({"b": "2\n"})
    await mirror.fetch(remote, MAIN)
    intact_packs = set(mirror.directory.glob("objects/pack/*.pack")) - {old_pack}
    git = await mirror.open_or_create_job_repository(tmp_path / "job")
    job_commit = await git.commit_files(origin.head, {"c": b"job output"})
    create_file_corrupter(f"objects/pack/{old_pack.name}", flip_middle_bytes)(mirror.directory)

    async def read_first_commit():
        async with mirror.repair_on_error():
            await git.read_file(first_commit, "a")

    async def read_after_another_job():
        async with mirror.repair_on_error():
            with pytest.raises(MirrorCorruptedError):
                await read_first_commit()
            await git.read_file(first_commit, "a")

    with pytest.raises(MirrorCorruptedError):
        await read_after_another_job()

    assert set(mirror.directory.glob("objects/pack/*.pack")) == intact_packs
    assert not await mirror.has_commits(origin.head)  # The commit exists, but not its history.
    await mirror.fetch(remote, origin.head)
    assert await mirror.has_commits(origin.head)
    assert [await git.read_file(job_commit, name) for name in "ac"] == [
        TEXT.encode(),
        b"job output",
    ]


@pytest.mark.parametrize(
    "error", [GitCommandError("diff", "no such thing"), JanitorError("No."), KeyError()], ids=repr
)
async def test_intact_mirror_reraises_unrelated_error(origin, mirror, error):
    with pytest.raises(type(error)) as raised:
        async with mirror.repair_on_error():
            raise error

    assert raised.value is error
    assert list(mirror.directory.rglob("tip"))


async def test_job_with_corrupt_mirror_keeps_finished_turns(scenario):
    repo = await scenario.create_repository(
        FILES, settings=SETTINGS + "refactor: {improvements: 0}"
    )
    script_refactor(scenario.model)
    scenario.model.respond_once("# Review the change", ReturnHttpStatus(400))
    issue = await scenario.post_command("/janitor refactor")
    await scenario.assert_writes("eyes", "comment")
    await scenario.maintainer.push("main", {"NEWS.md": "The branch moves on.\n"})
    [mirror] = scenario.service.state.parent.glob(f"*/mirrors/{repo.id}.git")
    CORRUPTIONS["flipped bits in a pack"](mirror)

    await scenario.post_command("/janitor retry", on=issue)
    await scenario.github.wait_until(lambda: repo.pulls, 120)
    await scenario.assert_writes("eyes", "comment", "push", "pull")

    assert "rebuilding a corrupted mirror" in scenario.log
    assert len(scenario.model.list_turns("# Implement")) == 1
    assert repo.pulls[0].changed_files == 1
