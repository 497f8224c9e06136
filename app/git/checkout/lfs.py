"""Reads Git LFS pointers, and downloads their objects."""

import hashlib
import re
from collections.abc import Collection, Mapping
from contextlib import suppress
from itertools import batched
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import NamedTuple

lazy import httpx

from app.core.errors import JanitorError
from app.core.model import Model
from app.git.remote import GitRemote
lazy from app.system.http_client import create_http_client

MAX_POINTER_BYTES = 1024
MAX_BATCH_OBJECTS = 100  # GitHub rejects larger batches.
LFS_TIMEOUT_SECONDS = 60

_MEDIA_TYPE = "application/vnd.git-lfs+json"
_POINTER_PATTERN = re.compile(
    rb"version https://git-lfs\.github\.com/spec/v1\r?\noid sha256:([0-9a-f]{64})\r?\nsize (\d+)\s*"
)


class LfsPointer(NamedTuple):
    oid: str  # The SHA-256 of the content.
    size: int


class _LfsAction(Model):
    href: str
    header: Mapping[str, str] = {}


class _LfsBatchObject(Model):
    oid: str
    actions: Mapping[str, _LfsAction] = {}  # Empty if the server lacks the object.


class _LfsBatchResponse(Model):
    objects: tuple[_LfsBatchObject, ...]


def parse_lfs_pointer(data: bytes) -> LfsPointer | None:
    match = _POINTER_PATTERN.fullmatch(data)
    return LfsPointer(match[1].decode(), int(match[2])) if match else None


def compute_lfs_pointer(data: bytes) -> LfsPointer:
    return LfsPointer(hashlib.sha256(data).hexdigest(), len(data))


async def download_lfs_objects(
    remote: GitRemote, pointers: Collection[LfsPointer], output_directory: Path
) -> None:
    """Save each of `pointers` that `remote` has in `output_directory`, named by its `oid`."""
    output_directory.mkdir(parents=True, exist_ok=True)
    try:
        async with create_http_client(timeout=LFS_TIMEOUT_SECONDS, follow_redirects=True) as http:
            for batch in batched(pointers, MAX_BATCH_OBJECTS, strict=False):
                actions = await _request_downloads(http, remote, batch)
                for pointer in batch:
                    if action := actions.get(pointer.oid):
                        await _download_object(http, action, pointer, output_directory)
    except httpx.HTTPStatusError as error:
        status = error.response.status_code
        raise JanitorError(f"The Git LFS server answered with HTTP status {status}.") from None
    except (httpx.HTTPError, ValueError) as error:
        raise JanitorError(f"The Git LFS request failed with {type(error).__name__}.") from None


async def _request_downloads(
    http: httpx.AsyncClient, remote: GitRemote, pointers: Collection[LfsPointer]
) -> dict[str, _LfsAction]:
    # `.lfsconfig` is ignored, so that no commit can send the token to another server.
    response = await http.post(
        f"{remote.url.removesuffix('.git')}.git/info/lfs/objects/batch",
        json={"operation": "download", "objects": [pointer._asdict() for pointer in pointers]},
        headers={"Accept": _MEDIA_TYPE, "Content-Type": _MEDIA_TYPE, **await remote.get_headers()},
    )
    batch = _LfsBatchResponse.model_validate_json(response.raise_for_status().content)
    return {
        item.oid: item.actions["download"] for item in batch.objects if "download" in item.actions
    }


async def _download_object(
    http: httpx.AsyncClient, action: _LfsAction, pointer: LfsPointer, output_directory: Path
) -> None:
    digest = hashlib.sha256()
    with NamedTemporaryFile(dir=output_directory) as file:
        async with http.stream("GET", action.href, headers=action.header) as response:
            async for chunk in response.raise_for_status().aiter_bytes():
                digest.update(chunk)
                file.write(chunk)
                if file.tell() > pointer.size:
                    return
        file.flush()
        if digest.hexdigest() == pointer.oid:
            # Another job may have saved the same object meanwhile.
            with suppress(FileExistsError):
                (output_directory / pointer.oid).hardlink_to(file.name)
