"""Measures the processor time of this process and of everything that it starts."""

import ctypes
from contextlib import suppress

import psutil

PR_SET_CHILD_SUBREAPER = 36


def set_child_subreaper():
    """A sandbox's first process outlives its parent, so its time would otherwise be lost."""
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def get_processor_seconds(pid=None):
    root = psutil.Process(pid)
    total_seconds = 0
    for process in (root, *root.children(recursive=True)):
        with suppress(psutil.NoSuchProcess):
            times = process.cpu_times()
            total_seconds += times.user + times.system + times.children_user + times.children_system
    return total_seconds
