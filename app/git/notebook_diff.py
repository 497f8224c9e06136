"""Marks the generated lines of the notebooks in a diff."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import replace

from app.domain.changes.diff import Diff, FileDiff
from app.domain.changes.notebooks import NOTEBOOK_SUFFIX, mask_outputs
from app.git.command import SizeLimitError

type BlobReader = Callable[[str], Awaitable[bytes]]


async def mask_notebook_outputs(diff: Diff, read_blob: BlobReader) -> Diff:
    if not any(map(_is_notebook, diff.files)):
        return diff
    files = []
    for file in diff.files:
        if _is_notebook(file):
            old_masks = await _read_masks(file.old_blob, read_blob)
            file = replace(file, old_masks=old_masks, masks=await _read_masks(file.blob, read_blob))
        files.append(file)
    return Diff(tuple(files))


def _is_notebook(file: FileDiff) -> bool:
    is_regular_file = {file.old_mode, file.mode} <= {"000000", "100644", "100755"}
    return bool(file.hunks) and is_regular_file and file.path.lower().endswith(NOTEBOOK_SUFFIX)


async def _read_masks(blob: str, read_blob: BlobReader) -> dict[int, str]:
    if not blob.strip("0"):  # The file is absent on this side.
        return {}
    try:
        return await asyncio.to_thread(mask_outputs, await read_blob(blob))
    except SizeLimitError:
        return {}
