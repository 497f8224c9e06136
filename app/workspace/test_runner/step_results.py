"""Turns the step wrapper's records and reports into the steps and test results of one run."""

import os
import posixpath
from collections import Counter, defaultdict
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache, partial
from pathlib import Path

import msgspec

from app.domain.test_results import CommandStep, StepState, TestStatus
from app.sandbox.mounts import TREE_MOUNT
from app.workspace.steps.protocol import JUNIT_PATH, ROOT_ID, StepRecord
from app.workspace.test_runner import report_parsers
from app.workspace.test_runner.identities import get_identity, get_numbered_name
from app.workspace.test_runner.report_parsers import REPORT_PARSERS, UnreadableReportError
from app.workspace.test_runner.report_parsers.reported_test import ReportedTest

MAX_TOTAL_BYTES = 256 << 20
MAX_DEPTH = 50
MAX_NAME_CHARACTERS = 200
PYTEST_INTERRUPTED_EXIT_CODES = (2, 3)


@dataclass
class StepResults:
    steps: list[CommandStep] = field(default_factory=list)
    cases: dict[str, TestStatus] = field(default_factory=dict)
    messages: dict[str, str] = field(default_factory=dict)
    has_runner: bool = False  # Then an empty `cases` means that no test ran.


def read_step_results(reports: Path, paths: Collection[str], command: str) -> StepResults:
    """Read the directory `reports`, which the sandbox wrote while it ran `command` on `paths`."""
    return _StepCollector(reports, paths).collect(command)


class _StepCollector:
    def __init__(self, reports: Path, paths: Collection[str]) -> None:
        self._paths = paths
        self._files = _read_files(reports)
        self._results = StepResults()
        self._reporting_step_count = 0
        self._children: dict[str, list[StepRecord]] = defaultdict(list)
        for name, content in sorted(self._files.items()):
            if name.endswith(".json"):
                with suppress(msgspec.DecodeError, ValueError, RecursionError):
                    record = msgspec.json.decode(content, type=StepRecord)
                    self._children[record["parent_id"]].append(record)

    def collect(self, command: str) -> StepResults:
        for record in self._children.pop(ROOT_ID, []):
            self._add_steps(record, command, "", depth=0)
        return self._results

    def _add_steps(self, record: StepRecord, command: str, language: str, depth: int) -> None:
        """Add the steps below `record`, and then `record` itself unless they account for it."""
        language = record["language"] or language
        children = self._children.pop(record["id"], []) if depth < MAX_DEPTH else []
        children.sort(key=lambda child: child["index"])  # Parallel steps start in any order.
        first_index = len(self._results.steps)
        for child in children:
            is_listed = 0 <= child["index"] < len(record["commands"])
            child_command = (
                record["commands"][child["index"]]
                if is_listed
                else "".join(child["arguments"][2:3])
            )
            self._add_steps(child, child_command, language, depth + 1)
        self._mark_converted_failures(children, first_index)
        descendants = self._results.steps[first_index:]

        step = self._read_step(record, command, language)
        is_inspected = record["mode"] == "optional" or (record["mode"] == "shell" and depth > 0)
        if step.state == "failed" and any(
            other.failing and other.exit_code == 0 for other in descendants
        ):
            # The script turns a report into its exit code.
            step = step.replace(state="tests_failed")
        has_own_result = step.failing or step.passed_count or step.state == "unreadable"
        if has_own_result or not (is_inspected or (children and step.state == "passed")):
            self._results.steps.append(step)
        for text in record["not_run"]:
            self._results.steps.append(
                CommandStep(command=text, directory=step.directory, state="not_run")
            )

    def _mark_converted_failures(self, children: list[StepRecord], first_index: int) -> None:
        """In `runner | converter > {junit}`, the report explains the runner's failure."""
        steps = self._results.steps
        if not any(child["mode"] == "piped" for child in children):
            return
        for index in range(first_index, len(steps) - 1):
            is_converted = steps[index + 1].failing and steps[index + 1].exit_code == 0
            if steps[index].state == "failed" and is_converted:
                steps[index] = steps[index].replace(state="tests_failed")

    def _read_step(self, record: StepRecord, command: str, language: str) -> CommandStep:
        exit_code = record["exit_code"]
        directory = posixpath.relpath(posixpath.join(TREE_MOUNT, record["directory"]), TREE_MOUNT)
        step = CommandStep(
            command=" ".join(command.replace(JUNIT_PATH, "{junit}").split())[:MAX_NAME_CHARACTERS],
            directory="" if directory == "." else directory,
            language=language,
            exit_code=128 - exit_code if exit_code and exit_code < 0 else exit_code,
            state="failed",
        )
        self._results.has_runner |= record["kind"] == "runner"
        try:
            cases = self._read_cases(record)
        except UnreadableReportError as error:
            self._results.has_runner = True
            return step.replace(state="unreadable", detail=str(error))
        statuses = self._add_cases(cases)
        failing = tuple(name for name, status in statuses.items() if status in ("failed", "error"))
        passed_count = Counter(statuses.values())["passed"]
        state = self._get_state(record, cases, has_failures=bool(failing))
        return step.replace(state=state, failing=failing, passed_count=passed_count)

    def _get_state(
        self, record: StepRecord, cases: list[ReportedTest], *, has_failures: bool
    ) -> StepState:
        exit_code = record["exit_code"]
        if exit_code is None or any(case.ends_run for case in cases):
            return "incomplete"
        if not has_failures:
            return "failed" if exit_code else "passed"
        is_python_runner = record["language"] == "python"
        # A script that runs unittest may exit with its number of failures.
        has_unittest_report = bool(self._files.get(f"{record['id']}.unittest"))
        is_pytest_interrupted = (
            is_python_runner
            and not has_unittest_report
            and exit_code in PYTEST_INTERRUPTED_EXIT_CODES
        )
        is_interrupted = exit_code < 0 or is_pytest_interrupted
        # A program that calls a runner may have stopped at this failure. Its plan is not visible.
        has_python_report = has_unittest_report or self._files.get(f"{record['id']}.pytest")
        is_runner = record["kind"] == "runner" or is_python_runner
        may_have_stopped = exit_code and has_python_report and not is_runner
        return "incomplete" if is_interrupted or may_have_stopped else "tests_failed"

    def _read_cases(self, record: StepRecord) -> list[ReportedTest]:
        cases = []
        for report_format, parser in REPORT_PARSERS.items():
            report = self._files.get(f"{record['id']}.{report_format}")
            if report is None and f"{record['id']}.{report_format}.oversized" in self._files:
                raise UnreadableReportError(
                    f"it exceeds {report_parsers.MAX_REPORT_BYTES >> 20} MB"
                )
            if report:
                cases += report_parsers.parse_report(parser, report)
        resolve_path = cache(partial(_resolve_path, record, self._paths))
        return [replace(case, file=resolve_path(case.file)) for case in cases]

    def _add_cases(self, cases: list[ReportedTest]) -> dict[str, TestStatus]:
        """Name `cases` so that none replaces a test of this step or of an earlier one."""
        self._reporting_step_count += bool(cases)
        statuses: dict[str, TestStatus] = {}
        counts: Counter[str] = Counter()
        for case in cases:
            name = report_parsers.get_case_name(case)
            if name in self._results.cases:
                name = f"{name} (step {self._reporting_step_count})"
            counts[name] += 1
            name = get_numbered_name(name, counts[name])
            # A test's own name may end in a number.
            while name in statuses or name in self._results.cases:
                counts[get_identity(name)] += 1
                name = get_numbered_name(get_identity(name), counts[get_identity(name)])
            statuses[name] = report_parsers.get_case_status(case)
            if message := report_parsers.get_case_message(case):
                self._results.messages[name] = message
        self._results.cases |= statuses
        return statuses


def _read_files(reports: Path) -> dict[str, bytes]:
    """Return the content of each record and report. One past a limit becomes `<name>.oversized`."""
    contents = {}
    remaining_bytes = MAX_TOTAL_BYTES
    with suppress(OSError), os.scandir(reports) as entries:
        for entry in sorted(entries, key=lambda entry: not entry.name.endswith(".json")):
            if entry.name.rpartition(".")[2] not in (*REPORT_PARSERS, "json"):
                continue
            size = entry.stat(follow_symlinks=False).st_size
            if size > min(remaining_bytes, report_parsers.MAX_REPORT_BYTES):
                contents[f"{entry.name}.oversized"] = b""
                continue
            remaining_bytes -= size
            contents[entry.name] = report_parsers.read_regular_file(Path(entry.path))
    return contents


def _resolve_path(record: StepRecord, paths: Collection[str], reported_path: str) -> str:
    """Return a test file's path in the tree. Each runner reports it relative to its own root."""
    if not reported_path or reported_path.startswith(("/", "file:")):
        return reported_path
    directory = posixpath.join(TREE_MOUNT, record["directory"])
    targets = [
        Path(posixpath.normpath(posixpath.join(directory, word)))
        for word in record["arguments"][1:]
    ]
    roots = dict.fromkeys(
        root for start in (Path(directory), *targets) for root in (start, *start.parents)
    )
    candidates = [Path(posixpath.normpath(root / reported_path)) for root in roots]
    tracked = [path for path in candidates if str(path).removeprefix(f"{TREE_MOUNT}/") in paths]
    selected = [path for path in tracked if any(map(path.is_relative_to, targets))]
    return str(next(iter(selected + tracked), reported_path))
