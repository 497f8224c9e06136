"""Gives a local run the submodules and LFS files that the user's checkout already has."""

import os
from collections.abc import AsyncIterator, Collection, Mapping
from pathlib import Path

from app.core.errors import JanitorError
from app.core.paths import is_safe_path
from app.git.checkout.lfs import LfsPointer
from app.git.checkout.origin import ContentOrigin, Submodule
from app.local.checkout import LocalCheckout


class LocalContentOrigin(ContentOrigin):
    def __init__(self, checkout: LocalCheckout) -> None:
        self.remote = checkout.remote
        self._checkout = checkout

    async def iter_submodule_origins(
        self, submodule: Submodule, *, is_trusted: bool
    ) -> AsyncIterator[ContentOrigin]:
        root = self._checkout.root / os.fsdecode(submodule.path)
        if is_safe_path(submodule.path) and (root / ".git").exists():
            yield LocalContentOrigin(LocalCheckout(root))
        raise JanitorError(
            f"This checkout lacks its commit {submodule.commit[:10]}: "
            "run `git submodule update --init --recursive`."
        )

    async def find_or_download_lfs_objects(
        self, pointers: Collection[LfsPointer], cache_directory: Path
    ) -> Mapping[LfsPointer, Path]:
        directory = await self._checkout.get_common_directory() / "lfs/objects"
        return {
            pointer: directory / pointer.oid[:2] / pointer.oid[2:4] / pointer.oid
            for pointer in pointers
        }
