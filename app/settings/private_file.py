"""Writes a file that holds a secret."""

import os
import tempfile
from pathlib import Path


def write_private_file(path: Path, content: str | bytes) -> None:
    """Atomically replace `path` with `content`. The file has mode 0600 from its creation."""
    descriptor, temporary_path = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name}.")
    with os.fdopen(descriptor, "wb") as file:
        file.write(content.encode() if isinstance(content, str) else content)
        file.flush()
        os.fsync(descriptor)
    Path(temporary_path).replace(path)
