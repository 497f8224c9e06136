import asyncio
import base64
import socket
from contextlib import asynccontextmanager

import pytest

from app.git import mirror as mirror_module
from app.git.mirror import GitRemote, MirrorStore
from app.git.remote import RemoteAccessDeniedError, RemoteUnreachableError
from tests.support.repositories.git import LocalRepo, read_files

MAIN = "refs/heads/main"


@pytest.fixture
def origin(tmp_path):
    return LocalRepo.create(tmp_path / "origin", {"a": "1\n"})


@pytest.fixture
def remote(origin):
    return GitRemote(str(origin.path))


@pytest.fixture
def mirror(tmp_path):
    return MirrorStore(tmp_path / 'odd: "mirrors"').get_mirror("1")


@asynccontextmanager
async def serve_status(status):
    """Yield the URL of a loopback server that always returns `status`, and its requests."""
    requests = []

    async def handle_request(reader, writer):
        requests.append((await reader.readuntil(b"\r\n\r\n")).decode())
        writer.write(
            f"HTTP/1.1 {status} No\r\nContent-Length: 0\r\nConnection: close\r\n\r\n".encode()
        )
        writer.close()

    async with await asyncio.start_server(handle_request, "127.0.0.1", 0) as server:
        yield f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}/acme/app.git", requests


def test_get_mirror_returns_one_mirror_inside_root(tmp_path):
    mirrors = MirrorStore(tmp_path)
    assert mirrors.get_mirror("../x") is mirrors.get_mirror("../x")
    assert mirrors.get_mirror("../x").directory.parent == tmp_path


async def test_fetch_unusual_branch_names_leaves_remote_unchanged(origin, remote, mirror):
    names = ["#12-fix", "feat(x)-y", "a,b", "feat/機能", "-dash", "main-2", "a'b\"c$d"]
    expected = {}
    for name in names:
        expected[f"refs/heads/{name}"] = origin.git("commit-tree", "HEAD^{tree}", "-m", name)
        origin.git("update-ref", f"refs/heads/{name}", expected[f"refs/heads/{name}"])
    before = read_files(origin.path)

    assert await mirror.fetch(remote, MAIN, *expected) == {MAIN: origin.head, **expected}
    assert read_files(origin.path) == before


async def test_fetch_pull_ref_is_separate_from_main(origin, remote, mirror):
    fork_commit = origin.git("commit-tree", "HEAD^{tree}", "-p", "HEAD", "-m", "From a fork")
    origin.git("update-ref", "refs/pull/1/head", fork_commit)
    assert await mirror.fetch(remote, MAIN, "refs/pull/1/head") == {
        MAIN: origin.head,
        "refs/pull/1/head": fork_commit,
    }


async def test_fetch_omits_missing_and_invalid_refs(tmp_path, origin, remote, mirror):
    absent = [
        "refs/heads/mai",
        "refs/heads/none",
        "refs/heads/*",
        "refs/heads/a:b",
        "--upload-pack=x",
    ]
    assert await mirror.fetch(remote, MAIN, *absent) == {MAIN: origin.head}
    assert await mirror.fetch(remote, *absent) == {}
    assert await mirror.fetch(GitRemote(str(LocalRepo.create(tmp_path / "empty").path)), MAIN) == {}


async def test_fetch_handles_branch_replaced_by_directory(origin, remote, mirror):
    for old, new in [(None, "fix"), ("fix", "fix/one"), ("fix/one", "fix")]:
        origin.git("branch", *(["--move", old] if old else []), new)
        shas = await mirror.fetch(remote, "refs/heads/fix", "refs/heads/fix/one")
        assert shas == {f"refs/heads/{new}": origin.head}


async def test_job_objects_survive_force_pushes_and_repack(
    tmp_path, origin, remote, mirror, monkeypatch
):
    monkeypatch.setattr(mirror_module, "MAX_PACKS", 3)
    monkeypatch.setattr(mirror_module, "MAX_REFS", 2)
    git = await mirror.open_or_create_job_repository(tmp_path / "job")
    start = origin.head
    heads = []
    for index in range(8):
        origin.git("reset", "--hard", start)
        heads.append(origin.commit({"a": str(index)}))
        origin.git("branch", str(index))
        assert (await mirror.fetch(remote, f"refs/heads/{index}", MAIN))[MAIN] == heads[-1]

    assert len(list(mirror.directory.glob("objects/pack/*.pack"))) <= 3
    assert len(list(mirror.directory.glob("refs/fetched/*"))) < 8
    assert [await git.read_file(head, "a") for head in heads] == [
        b"%d" % index for index in range(8)
    ]


async def test_concurrent_fetches_from_several_stores_succeed(origin, remote, mirror):
    other_mirrors = [MirrorStore(mirror.directory.parent).get_mirror("1") for _ in range(3)]
    shas = await asyncio.gather(
        *(instance.fetch(remote, MAIN) for instance in [mirror, mirror, *other_mirrors])
    )
    assert shas == [{MAIN: origin.head}] * 5


async def test_fetch_removes_stale_lock_files(origin, remote, mirror):
    await mirror.fetch(remote, MAIN)
    next(mirror.directory.rglob("tip")).with_suffix(".lock").touch()
    head = origin.commit({"a": "2\n"})
    assert await mirror.fetch(remote, MAIN) == {MAIN: head}


async def test_job_repository_persists_without_writing_to_mirror(tmp_path, origin, remote, mirror):
    await mirror.fetch(remote, MAIN)
    before = read_files(mirror.directory)
    scratch = await (await mirror.open_or_create_job_repository(tmp_path / "job")).commit_files(
        origin.head, {"b": b"new"}
    )

    reopened = (
        await MirrorStore(mirror.directory.parent)
        .get_mirror("1")
        .open_or_create_job_repository(tmp_path / "job")
    )

    assert await reopened.read_file(scratch, "b") == b"new"
    assert read_files(mirror.directory) == before


@pytest.mark.parametrize(
    ("status", "error_class"),
    [
        (401, RemoteAccessDeniedError),
        (403, RemoteAccessDeniedError),
        (404, RemoteAccessDeniedError),
        (502, RemoteUnreachableError),
    ],
)
async def test_fetch_http_error_is_classified_without_leaking_token(mirror, status, error_class):
    async def get_token():
        return "dummy-token"

    async with serve_status(status) as (url, requests):
        with pytest.raises(error_class) as raised:
            await mirror.fetch(GitRemote(url, get_token), MAIN)

    credentials = base64.b64encode(b"x-access-token:dummy-token").decode()
    assert f"Authorization: Basic {credentials}\r\n" in requests[0]
    assert not any(
        secret in f"{raised.value}{read_files(mirror.directory)}"
        for secret in (credentials, "dummy-token")
    )


async def test_fetch_refused_connection_raises_unreachable(mirror):
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        with pytest.raises(RemoteUnreachableError, match=r"could not be reached: .*onnect"):
            await mirror.fetch(
                GitRemote(f"http://127.0.0.1:{reserved.getsockname()[1]}/app.git"), MAIN
            )
