"""Runs one step, and records its exit code and reports.

With `--janitor-step PARENT.INDEX MODE COMMAND...` it runs a step of an instrumented script.
Otherwise it replaces the shell: for the test command, and for drivers such as npm and make.

A recorded failure is hidden from the calling shell, so that the steps after it still run.
"""

import json
import os
import re
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import cast

from app.workspace.steps.coverage import record_coverage
from app.workspace.steps.protocol import (
    DEFAULT_NO_COLOR,
    DRIVER_VARIABLE,
    JUNIT_PATH,
    REPORTS_MOUNT,
    SOURCE_ROOTS_VARIABLE,
    STEP_OPTION,
    WRAPPER_PATH,
    StepMode,
    StepRecord,
)
from app.workspace.steps.runners import instrument_command, node
from app.workspace.steps.runners.command import InstrumentedCommand
from app.workspace.steps.runners.python import build_reporter_variables
from app.workspace.steps.shells import DEFAULT_SHELL, find_shell_call
lazy from app.workspace.steps.script import ScriptCommand, instrument_script

MAKE_OUTPUT_VARIABLE = "JANITOR_MAKE_OUTPUT"  # The inode of make's standard output.
OPTIONAL_VARIABLE = "JANITOR_OPTIONAL"  # Set below a step whose exit code a script inspects.
SCRIPT_SHELL_VARIABLES = ("npm_config_script_shell", "pnpm_config_script_shell")
FAILING_TEST = re.compile(rb'<failure|<error|"status": ?"failed"|--- FAIL|\.\.\. FAILED|\nnot ok ')
# xunit1 names each test's file. One module that does not import must not hide the others.
PYTEST_OPTIONS = "-o junit_family=xunit1 --continue-on-collection-errors --maxfail=0"
PYTEST_DIRECTORY = f"{REPORTS_MOUNT}/pytest"
# Pytest expands this variable only when a test starts it, which diverts that nested run's report.
PYTEST_REPORT = "$PYTEST_CURRENT_TEST/report.xml"


def main() -> None:
    arguments = sys.argv[1:]
    if arguments[:1] != [STEP_OPTION]:
        sys.exit(_run_shell([DEFAULT_SHELL, *arguments]))
    step_key, mode, *command = arguments[1:]
    Path(f"{REPORTS_MOUNT}/{step_key}.started").touch()
    parent_id, _, index = step_key.partition(".")
    if OPTIONAL_VARIABLE in os.environ:
        mode = "optional"
    sys.exit(
        StepProcess(command, parent_id, int(index), cast("StepMode", mode)).run() if command else 0
    )


def _run_shell(command: list[str]) -> int:
    driver_id = os.environ.get(DRIVER_VARIABLE)
    output_inode = str(os.fstat(1).st_ino)
    # Make captures the output of `$(shell ...)`, so that has another inode.
    is_make_function = os.environ.get(MAKE_OUTPUT_VARIABLE, output_inode) != output_inode
    if driver_id is None or is_make_function:
        return _run_process(command, dict(os.environ))
    return StepProcess(command, driver_id, -1, "shell").run()


class StepProcess:
    def __init__(self, arguments: list[str], parent_id: str, index: int, mode: StepMode) -> None:
        self._id = f"{time.monotonic_ns():020}-{os.getpid()}"
        self._prefix = f"{REPORTS_MOUNT}/{self._id}"
        self._commands: list[ScriptCommand] = []
        self._command = self._instrument(arguments)
        self._record = StepRecord(
            id=self._id,
            parent_id=parent_id,
            index=index,
            mode=mode,
            kind=self._command.kind,
            language=self._command.language,
            arguments=[argument.encode(errors="replace").decode() for argument in arguments],
            directory=os.path.realpath(".").encode(errors="replace").decode(),
            commands=[command.text for command in self._commands],
            not_run=[],
            exit_code=None,
        )
        self._has_junit_argument = (
            any(JUNIT_PATH in argument for argument in arguments) and mode != "shell"
        )

    def run(self) -> int:
        """Run the step, and return the exit code that the calling shell should see."""
        self._save_record()
        with self._collect_pytest_reports():
            exit_code = self._run_command()
        if self._record["mode"] == "piped" and exit_code == -signal.SIGPIPE:
            exit_code = 0
        self._collect_junit_report()
        self._record["exit_code"] = exit_code
        self._record["not_run"] = self._get_commands_not_run(exit_code)
        self._save_record()
        if (
            exit_code == 0
            or self._record["mode"] in ("required", "piped")
            or self._has_failing_tests()
        ):
            return 0
        return exit_code if exit_code > 0 else 128 - exit_code

    def _instrument(self, arguments: list[str]) -> InstrumentedCommand:
        instrumented = instrument_command(arguments, self._prefix)
        if instrumented.kind not in ("script", "program"):
            return instrumented
        call = find_shell_call(instrumented.arguments, instrumented.program_index)
        script = instrument_script(call.source, self._id) if call else None
        if call is None or script is None:
            return instrumented._replace(kind="program")
        self._commands = script.commands
        return InstrumentedCommand([*call.shell, "-c", script.text, *call.parameters], "script")

    def _build_environment(self) -> dict[str, str]:
        # Only a driver gets the replaced shell: a test that runs npm must see true exit codes.
        inherited = (DRIVER_VARIABLE, MAKE_OUTPUT_VARIABLE)
        environment = {
            name: value
            for name, value in os.environ.items()
            if name not in inherited and value != WRAPPER_PATH
        }
        if self._command.kind == "driver":
            environment[DRIVER_VARIABLE] = self._id
            if self._command.language == "node":
                environment |= dict.fromkeys(SCRIPT_SHELL_VARIABLES, WRAPPER_PATH)
            else:
                environment[MAKE_OUTPUT_VARIABLE] = str(os.fstat(1).st_ino)
        # A script that is given `{junit}` is itself the runner, and judges its own commands.
        if self._record["mode"] == "optional" or self._has_junit_argument:
            environment[OPTIONAL_VARIABLE] = "1"

        pytest_report = f"{PYTEST_DIRECTORY}/{self._id}/{PYTEST_REPORT}"
        own_options = re.sub(r"--junit-?xml[= ]\S+", "", environment.get("PYTEST_ADDOPTS", ""))
        own_options = own_options.replace(PYTEST_OPTIONS, "").strip()
        environment["PYTEST_ADDOPTS"] = f"{own_options} --junitxml={pytest_report} {PYTEST_OPTIONS}"
        if source_roots := environment.get(SOURCE_ROOTS_VARIABLE):
            paths = [*environment.get("PYTHONPATH", "").split(":"), *source_roots.split(":")]
            environment["PYTHONPATH"] = ":".join(dict.fromkeys(filter(None, paths)))
        environment |= build_reporter_variables(
            self._command, environment.get("PYTHONPATH", ""), self._prefix, pytest_report
        )
        # Python's runners print no colours to a pipe anyway, and NO_COLOR fails tests of colours.
        if self._command.language == "python" and environment.get("NO_COLOR") == DEFAULT_NO_COLOR:
            del environment["NO_COLOR"]
        for name, value in self._command.variables.items():
            environment[name] = f"{environment.get(name, '')} {value}".lstrip()
        return environment

    def _run_command(self) -> int:
        instrumented = self._command
        report = (
            Path(f"{self._prefix}.{instrumented.report_format}")
            if instrumented.prints_report
            else None
        )
        arguments, environment = node.enable_preload(
            instrumented, self._build_environment(), self._prefix
        )
        with record_coverage(self._id, arguments, environment) as (arguments, environment):
            exit_code = _run_process(arguments, environment, report)
        if node.collect_reports(self._prefix):
            self._record["kind"] = "runner"
            self._record["language"] = "node"
        if instrumented.finish_report:
            instrumented.finish_report(exit_code)
        return exit_code

    @contextmanager
    def _collect_pytest_reports(self) -> Iterator[None]:
        """Give pytest a FIFO as its report path, so that repeated calls append to one file."""
        fifo = Path(PYTEST_DIRECTORY, self._id, PYTEST_REPORT)
        fifo.parent.mkdir(parents=True)
        os.mkfifo(fifo)
        writer_descriptor = os.open(fifo, os.O_RDWR)  # Prevents end-of-file between two writers.
        with fifo.open("rb") as source, Path(f"{self._prefix}.pytest").open("wb") as target:
            copier = threading.Thread(target=lambda: target.write(source.read()))
            copier.start()
            try:
                yield
            finally:
                os.close(writer_descriptor)
                copier.join()

    def _collect_junit_report(self) -> None:
        """Copy a report that this step wrote, before the next step overwrites it."""
        if (
            self._record["mode"] == "piped"
            and not self._has_junit_argument
            and not self._command.junit_path
        ):
            return  # The other end of the pipe may still be writing it.
        path = Path(self._command.junit_path or JUNIT_PATH)
        with suppress(OSError):
            status = path.stat()
            Path(
                f"{REPORTS_MOUNT}/{status.st_ino}-{status.st_ctime_ns}-{status.st_size}.copied"
            ).touch(exist_ok=False)
            if self._command.junit_path and status.st_size and path != Path(JUNIT_PATH):
                is_from_this_step = (
                    status.st_ctime_ns >= Path(f"{self._prefix}.json").stat().st_ctime_ns
                )
                if not is_from_this_step:
                    return
            Path(f"{self._prefix}.junit").write_bytes(path.read_bytes())

    def _get_commands_not_run(self, exit_code: int) -> list[str]:
        if (
            OPTIONAL_VARIABLE in os.environ
            or self._record["mode"] == "optional"
            or self._has_junit_argument
        ):
            return []
        started = [
            Path(f"{self._prefix}.{index}.started").exists() for index in range(len(self._commands))
        ]
        # A script may end early on purpose, with exit code 0.
        return [
            command.text
            for index, command in enumerate(self._commands)
            if command.must_start
            and not started[index]
            and (exit_code != 0 or any(started[index:]))
        ]

    def _has_failing_tests(self) -> bool:
        formats = ("pytest", "unittest", "junit", "node", self._command.report_format)
        reports = (Path(f"{self._prefix}.{report_format}") for report_format in formats)
        return any(
            report.is_file() and FAILING_TEST.search(report.read_bytes()) for report in reports
        )

    def _save_record(self) -> None:
        Path(f"{self._prefix}.json").write_text(json.dumps(self._record))


def _run_process(
    arguments: list[str], environment: dict[str, str], output_copy: Path | None = None
) -> int:
    """Return the exit code, negative for a signal. `output_copy` receives both output streams."""
    stdout = subprocess.PIPE if output_copy else None
    stderr = subprocess.STDOUT if output_copy else None
    try:
        process = subprocess.Popen(
            arguments, env=environment, stdout=stdout, stderr=stderr, close_fds=False
        )
    except OSError:  # The shell runs builtins and scripts without a shebang, or prints the error.
        return subprocess.call(
            [DEFAULT_SHELL, "-c", '"$@"', "sh", *arguments], env=environment, close_fds=False
        )
    for signal_number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(signal_number, lambda received, _: process.send_signal(received))
    if output_copy and process.stdout:
        with output_copy.open("wb", buffering=0) as copy:
            while chunk := os.read(process.stdout.fileno(), 1 << 16):
                copy.write(chunk)
                with suppress(BrokenPipeError):
                    sys.stdout.buffer.write(chunk)
                    sys.stdout.buffer.flush()
    return process.wait()
