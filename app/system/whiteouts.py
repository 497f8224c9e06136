"""Writes the deletion markers of an overlay's layers."""

import os
import stat
from pathlib import Path


def create_whiteout(path: Path) -> None:
    """Hide `path` in the layers below. Unlike other devices, this one needs no privileges."""
    path.parent.mkdir(parents=True, exist_ok=True)
    os.mknod(path, stat.S_IFCHR, os.makedev(0, 0))
