"""Makes Maven and Gradle run every test, and collects the JUnit reports that they write."""

import json
import os
import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from app.workspace.steps.protocol import REPORTERS_MOUNT
from app.workspace.steps.runners.command import InstrumentedCommand

MAVEN_PROGRAMS = ("mvn", "mvnw")
GRADLE_PROGRAMS = ("gradle", "gradlew")
# A test failure would otherwise keep Maven from testing the modules that depend on that one.
MAVEN_OPTIONS = (
    "--batch-mode",
    "--offline",
    "-Dmaven.test.failure.ignore=true",
    "-Dsurefire.skipAfterFailureCount=0",
)
GRADLE_OPTIONS = (
    "--offline",
    "--no-daemon",
    "--continue",
    f"--init-script={REPORTERS_MOUNT}/report_tests.gradle",
)
MAVEN_TEST_GOAL = re.compile(r"test|package|verify|install|integration-test|surefire:test")
GRADLE_TEST_TASK = re.compile(r"(?:.*:)?(?:test\w*|\w+Test|check|build)")
# Some versions of Surefire print this and succeed if test failures are ignored.
MAVEN_CRASH = re.compile(
    rb"(?m)^\S*ERROR.*(?:forked VM terminated|error in the forked process|There was a timeout)"
)
REPORT_PATH = re.compile(
    r"(?P<module>.*)/[^/]+/(?:(?:surefire|failsafe)-reports|test-results(?:/[^/]+)?)"
    r"/TEST-(?P<class_name>[^/$]+?)(?:\$[^/]*)?\.xml"
)
SKIPPED_DIRECTORIES = (".git", ".gradle", "node_modules", "src", "classes", "test-classes")


def instrument_program(
    name: str, head: list[str], options: list[str], report_prefix: str
) -> InstrumentedCommand | None:
    if name in MAVEN_PROGRAMS:
        arguments = [*head, *options, *MAVEN_OPTIONS]
        runs_tests = any(map(MAVEN_TEST_GOAL.fullmatch, options))
    elif name in GRADLE_PROGRAMS:
        own_options = [option for option in options if option not in ("--fail-fast", "--daemon")]
        added_options = [option for option in GRADLE_OPTIONS if option not in options]
        arguments = [*head, *added_options, *own_options]
        runs_tests = any(map(GRADLE_TEST_TASK.fullmatch, options))
    else:
        return None
    return InstrumentedCommand(
        arguments,
        "runner" if runs_tests else "program",
        "java",
        "java",
        prints_report=True,
        finish_report=partial(_replace_output_with_reports, report_prefix),
    )


def _replace_output_with_reports(report_prefix: str, exit_code: int) -> None:
    """Write one JSON line for each report that the step wrote, with its test's source file."""
    report = Path(f"{report_prefix}.java")
    has_crashed = report.exists() and bool(MAVEN_CRASH.search(report.read_bytes()))
    start_time = Path(f"{report_prefix}.json").stat().st_mtime_ns
    entries: list[dict[str, str | bool]] = [
        {"file": _find_source(match["module"], match["class_name"]), "xml": xml}
        for match, xml in _read_new_reports(start_time)
    ]
    # Test failures do not fail the build, so another task failed, and some tests may not have run.
    if has_crashed or (entries and exit_code):
        entries.append({"is_incomplete": True})
    report.write_text("".join(f"{json.dumps(entry)}\n" for entry in entries))


def _read_new_reports(start_time: int) -> Iterator[tuple[re.Match[str], str]]:
    for directory, subdirectories, names in os.walk(Path.cwd()):
        subdirectories[:] = sorted(set(subdirectories).difference(SKIPPED_DIRECTORIES))
        for path in (Path(directory, name) for name in sorted(names)):
            match = REPORT_PATH.fullmatch(str(path))
            if match and path.is_file() and path.stat().st_mtime_ns >= start_time:
                yield match, path.read_text(encoding="utf-8", errors="replace")


def _find_source(module: str, class_name: str) -> str:
    """Return the file that defines `class_name`, or "" if it is not where conventions put it."""
    stem = class_name.replace(".", "/")
    roots = [*sorted(Path(module).glob("src/*/*/")), Path(module, "test")]
    candidates = (
        root / f"{stem}.{suffix}" for root in roots for suffix in ("java", "kt", "groovy", "scala")
    )
    return next((str(path) for path in candidates if path.is_file()), "")
