"""Handles the signals that ask a command to stop."""

import asyncio
import signal
from collections.abc import Callable

SIGNAL_EXIT_CODE_BASE = 128


def add_stop_signal_handler(handle_signal: Callable[[int], None]) -> None:
    stop_signals = [signal.SIGINT, signal.SIGTERM]
    if signal.getsignal(signal.SIGHUP) is not signal.SIG_IGN:  # `nohup` ignores SIGHUP.
        stop_signals.append(signal.SIGHUP)
    for stop_signal in stop_signals:
        asyncio.get_running_loop().add_signal_handler(stop_signal, handle_signal, stop_signal)
