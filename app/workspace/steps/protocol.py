"""The paths and records that the service shares with the step wrapper in the sandbox."""

from typing import Literal, TypedDict

REPORTS_MOUNT = "/run/janitor/reports"  # Holds `<step id>.json` and `<step id>.<report format>`.
REPORTERS_MOUNT = "/run/janitor/reporters"
LIBRARY_MOUNT = "/run/janitor/lib"
JUNIT_PATH = f"{REPORTS_MOUNT}/junit.xml"  # The value of `{junit}`.
WRAPPER_PATH = f"{REPORTS_MOUNT}/bash"  # Make treats a shell as POSIX only by its name.
COVERAGE_DIRECTORY = f"{REPORTS_MOUNT}/coverage"  # The hooks in reporters/coverage repeat it.
COVERAGE_PATHS_FILE = f"{COVERAGE_DIRECTORY}/paths"  # The files to measure, if any.
COVERAGE_REPORT_PATH = f"{COVERAGE_DIRECTORY}/report"  # The value of `{coverage}`.
STEP_OPTION = "--janitor-step"

SOURCE_ROOTS_VARIABLE = "JANITOR_SOURCE_ROOTS"  # Directories to append to PYTHONPATH.
DRIVER_VARIABLE = "JANITOR_DRIVER"  # The ID of the step whose scripts `wrapper -c` instruments.
DEFAULT_NO_COLOR = "true"  # Not the usual "1", to distinguish it from a project's own NO_COLOR.
ROOT_ID = "root"  # The parent of the test command itself.

# "required": a failure counts. "piped": the same, and the output goes to another command.
# "optional": the script inspects the exit code itself. "shell": a script that a driver runs.
type StepMode = Literal["required", "piped", "optional", "shell"]
# A "driver", such as npm or make, runs scripts through a shell that the wrapper can replace.
type StepKind = Literal["script", "driver", "runner", "program"]


class StepRecord(TypedDict):
    id: str  # Sorts by start time.
    parent_id: str
    index: int  # In the parent's `commands`; -1 if the parent is not a script.
    mode: StepMode
    kind: StepKind
    language: str
    arguments: list[str]
    directory: str
    commands: list[str]  # A script's steps, as written.
    not_run: list[str]  # Those of `commands` that should have started and did not.
    exit_code: int | None  # None until it ends. Negative for a signal.
