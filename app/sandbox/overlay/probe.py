"""Finds out whether overlays work in a directory, by using one."""

import asyncio
import logging
import tempfile
from pathlib import Path

from app.core.errors import JanitorError, OutageError
from app.sandbox.overlay.mount import OverlayGroup
from app.sandbox.overlay.namespace import MountNamespace, OverlayError
from app.sandbox.sandbox import Sandbox, SandboxSpec
from app.system.disk_space import detect_full_disk
from app.system.logging import LOGGER_NAME
from app.system.untrusted_directory import remove_tree
from app.system.whiteouts import create_whiteout

# Unlike structlog's default logger, this one prints nothing in a local run.
log = logging.getLogger(LOGGER_NAME)

PROBE_TIMEOUT_SECONDS = 60  # Every job waits for the probe.
# Unlike `mv`, `os.rename` does not fall back to copying.
_PROBE_SCRIPT = "import posix; posix.rename('old', 'new'); print(*posix.listdir('.'))"


async def can_use_overlays(sandbox: Sandbox, parent: Path) -> bool:
    """Return whether a sandbox can run on an overlay whose upper directory is in `parent`."""
    directory = Path(tempfile.mkdtemp(prefix="overlay-probe-", dir=parent))
    try:
        async with (
            detect_full_disk(directory, trust_success=True),
            asyncio.timeout(PROBE_TIMEOUT_SECONDS),
        ):
            await _run_probe(sandbox, directory)
    except OutageError:
        raise
    except (JanitorError, OSError) as error:
        cause = error.cause if isinstance(error, JanitorError) else repr(error)
        log.info("overlays are unavailable, so each job copies its files: %s", cause)
        return False
    finally:
        await asyncio.to_thread(remove_tree, directory)
    return True


async def _run_probe(sandbox: Sandbox, directory: Path) -> None:
    for name in ("base/old", "base/deleted", "deletions"):
        (directory / name).mkdir(parents=True)
    create_whiteout(directory / "deletions/deleted")
    namespace = await MountNamespace.create()
    try:
        overlays = OverlayGroup(namespace, directory, ["tree"])
        await overlays.mount({"tree": [directory / "deletions", directory / "base"]})
        view = overlays.get_merged_directory("tree")
        argv = [str(sandbox.python), "-ISc", _PROBE_SCRIPT]
        async with sandbox.start(argv, SandboxSpec(view, view, overlays=overlays)) as process:
            output = await process.stdout.read() + await process.stderr.read()
        if output != b"new\n" or not (view / "new").is_dir():
            raise OverlayError(f"renaming a directory gave {output.decode(errors='replace')!r}")
    finally:
        await namespace.close()
