"""Turns termination signals into cancellation, so that the demo's cleanup runs."""

import asyncio
import signal

TERMINATION_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def cancel_on_signals() -> None:
    """Cancel the current task on the first signal. A terminal or `make` can send one twice."""
    loop = asyncio.get_running_loop()
    task = asyncio.current_task()
    assert task
    signalled: asyncio.Future[None] = loop.create_future()
    signalled.add_done_callback(lambda _: task.cancel())
    for signal_number in TERMINATION_SIGNALS:
        loop.add_signal_handler(signal_number, signalled.cancel)
