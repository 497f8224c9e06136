"""Shows a toolchain's download in the terminal."""

import sys

ERASE_LINE = "\r\x1b[K"


async def print_download_progress(message: str, percent: int) -> None:
    """Print `message` once, and on a terminal a percentage that is erased when it reaches 100."""
    if percent == 0:
        print(message, file=sys.stderr, flush=True)
    elif sys.stderr.isatty():
        status = f"{percent}%\r" if percent < 100 else ""
        print(f"{ERASE_LINE}{status}", end="", file=sys.stderr, flush=True)
