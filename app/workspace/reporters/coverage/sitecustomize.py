"""Records which lines of the changed files a Python process runs.

The service maps these line events to statements with coverage.py. That package itself cannot run
here: the project may have its own version of it, or a Python that it does not support.
Each event is appended at once, so a forked or killed process loses none.
"""

# Importing pathlib would slow the start of every process.
# ruff: noqa: PTH100, PTH120, PTH123
from __future__ import annotations

import os
import sys
from posix import close as close_descriptor  # Tests often mock the functions of `os`.
from posix import open as open_descriptor
from posix import write as write_descriptor

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import CodeType, FrameType
    from typing import Any

DIRECTORY = "/run/janitor/reports/coverage"
TREE = "/repo/"
TOOL_ID = 4  # Coverage.py takes the first free ID from 1 upwards.
APPEND_FLAGS = os.O_WRONLY | os.O_APPEND | os.O_CREAT


class LineRecorder:
    def __init__(self, paths: set[str]) -> None:
        self._paths = paths
        self._path_by_filename: dict[str, str] = {}
        self._events: set[tuple[str, str, object]] = set()
        self._is_trace_replaced_by_coverage = False
        self._realpath = os.path.realpath
        self._open = open

    def start(self) -> None:
        if hasattr(sys, "monitoring"):
            monitoring = sys.monitoring
            monitoring.use_tool_id(TOOL_ID, "janitor")
            monitoring.register_callback(TOOL_ID, monitoring.events.PY_START, self._on_start)
            monitoring.register_callback(TOOL_ID, monitoring.events.LINE, self._on_line)
            monitoring.set_events(TOOL_ID, monitoring.events.PY_START)
        else:
            import atexit
            import threading

            atexit.register(self._check_trace_function)
            threading.settrace(self._trace_call)
            sys.settrace(self._trace_call)

    def _on_start(self, code: CodeType, _offset: int) -> object:
        if self._find_path(code.co_filename):
            sys.monitoring.set_local_events(TOOL_ID, code, sys.monitoring.events.LINE)
        return sys.monitoring.DISABLE

    def _on_line(self, code: CodeType, line: int) -> object:
        self._record("line", self._find_path(code.co_filename), line)
        return sys.monitoring.DISABLE

    def _trace_call(self, frame: FrameType, _event: str, _argument: object) -> Any:
        code = frame.f_code
        if code.co_name == "start" and code.co_filename.endswith("/coverage/control.py"):
            self._follow_coverage(frame.f_locals["self"])
        return self._trace_line if self._find_path(code.co_filename) else None

    def _trace_line(self, frame: FrameType, event: str, _argument: object) -> Any:
        if event == "line":
            self._record("line", self._find_path(frame.f_code.co_filename), frame.f_lineno)
        return self._trace_line

    def _follow_coverage(self, coverage: Any) -> None:
        """Before Python 3.12 there is one trace function, so use the project's own measurement."""
        self._is_trace_replaced_by_coverage = True
        original_save = coverage.save

        def save() -> None:
            original_save()
            data = coverage.get_data()
            measured_paths = set()
            for filename in data.measured_files():
                path = self._find_path(os.path.abspath(filename))
                if path:
                    measured_paths.add(path)
                    for line in data.lines(filename) or ():
                        self._record("line", path, line)
            self._record("measured", "", "python")
            for path in self._paths - measured_paths:
                self._record("gap", path, "the project's own coverage settings omit it")

        coverage.save = save

    def _check_trace_function(self) -> None:
        if sys.gettrace() != self._trace_call and not self._is_trace_replaced_by_coverage:
            self._record("gap", "", "the tests replaced Python's trace function")

    def _find_path(self, filename: str) -> str:
        """Return the changed file that `filename` is, or is an installed copy of, or else ""."""
        path = self._path_by_filename.get(filename)
        if path is None:
            path = self._resolve_path(filename) if filename.endswith(".py") else ""
            self._path_by_filename[filename] = path
        return path

    def _resolve_path(self, filename: str) -> str:
        if filename.startswith(sys.base_prefix + "/lib/python"):
            return ""
        is_installed = "/site-packages/" in filename
        real_path = filename if is_installed else self._realpath(filename)
        if real_path.startswith(TREE) and not is_installed:
            self._record("measured", "", "python")
            if real_path[len(TREE) :] in self._paths:
                return real_path[len(TREE) :]
            if "/build/" not in real_path:
                return ""
        module_path = real_path.rpartition("/site-packages/" if is_installed else "/lib/")[2]
        for path in self._paths:
            is_same_module = f"/{path}".endswith(f"/{module_path}")
            if is_same_module and self._read(TREE + path) == self._read(real_path):
                return path
        return ""

    def _read(self, filename: str) -> bytes | str:
        try:
            with self._open(filename, "rb") as file:
                return file.read()
        except OSError:
            return filename  # Equal to no other file's content.

    def _record(self, kind: str, path: str, value: object) -> None:
        event = (kind, path, value)
        if event in self._events:
            return
        self._events.add(event)
        try:
            descriptor = open_descriptor(f"{DIRECTORY}/python.events", APPEND_FLAGS, 0o644)
            write_descriptor(descriptor, f"{kind}\t{value}\t{path}\n".encode())
            close_descriptor(descriptor)
        except OSError:  # It must not surface in the code under test. The next event tries again.
            self._events.discard(event)


def import_next_sitecustomize() -> None:
    """Run the project's or the system's module of this name, which this one shadows."""
    own_directory = os.path.dirname(__file__)
    sys.path[:] = [directory for directory in sys.path if directory != own_directory]
    own_module = sys.modules.pop(__name__)
    try:
        __import__(__name__)
    except ImportError:
        sys.modules[__name__] = own_module


def main() -> None:
    with open(f"{DIRECTORY}/paths", encoding="utf-8") as file:
        paths = {path for path in file.read().split("\n") if path.endswith(".py")}
    LineRecorder(paths).start()
    import_next_sitecustomize()


main()
