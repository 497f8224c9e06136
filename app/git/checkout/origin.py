"""The interface through which a checkout gets its submodules and LFS objects."""

from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Collection, Mapping
from pathlib import Path
from typing import NamedTuple

from app.git.checkout.lfs import LfsPointer
from app.git.remote import GitRemote


class Submodule(NamedTuple):
    name: str
    path: bytes
    url: str  # As `.gitmodules` states it.
    commit: str


class ContentOrigin(ABC):
    """The source of one repository's submodules and LFS objects."""

    remote: GitRemote
    is_required: bool = True  # If True, a job waits for the end of its outage.

    @abstractmethod
    def iter_submodule_origins(
        self, submodule: Submodule, *, is_trusted: bool
    ) -> AsyncIterator[ContentOrigin]:
        """Yield the origins to try for `submodule`, or raise JanitorError if none is allowed.

        `is_trusted` is True if the target branch declares the submodule's URL.
        """

    @abstractmethod
    async def find_or_download_lfs_objects(
        self, pointers: Collection[LfsPointer], cache_directory: Path
    ) -> Mapping[LfsPointer, Path]:
        """Return the path at which each object is, if it is available.

        Downloads are kept in `cache_directory`.
        """
