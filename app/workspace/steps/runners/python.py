"""Makes Python's test runners write a report."""

import re
from pathlib import Path

from app.workspace.steps.protocol import REPORTERS_MOUNT
from app.workspace.steps.runners.command import InstrumentedCommand, drop_fail_fast

LAUNCHERS = re.compile(r"python[\d.]*|pypy3?|coverage|uv|uvx|poetry|pdm|pipenv|hatch")
PACKAGE_OPTIONS = ("--with", "--from", "--group", "--extra")  # As in `uv run --with pytest`.
REPORTERS_DIRECTORY = f"{REPORTERS_MOUNT}/python"
DJANGO_PROGRAMS = ("manage.py", "django-admin", "django")
TEST_SCRIPT = re.compile(r"(run_?)?tests?\.py|test_\w+\.py")


def instrument_program(
    name: str, head: list[str], options: list[str], report_prefix: str
) -> InstrumentedCommand | None:
    if len(head) > 1 and head[-2] in PACKAGE_OPTIONS:
        return None
    if name == "tox":  # A later word may name an environment, as in `-e pytest`.
        return InstrumentedCommand([*head, *options])
    if name in ("pytest", "py.test"):
        return _instrument_pytest(head, options)
    if name == "unittest" and head[-2:-1] == ["-m"]:
        arguments = [*head[:-2], f"{REPORTERS_DIRECTORY}/janitor_unittest.py", *options]
        return InstrumentedCommand(arguments, "runner", "python", "unittest")
    if name in DJANGO_PROGRAMS and options[:1] == ["test"]:
        arguments = [*_restore_python_path(head), *drop_fail_fast(options)]
        return InstrumentedCommand(arguments, "runner", "python", "unittest")
    if TEST_SCRIPT.fullmatch(name):  # It is no "runner", since it may give only an exit code.
        arguments = [*_restore_python_path(head), *drop_fail_fast(options)]
        return InstrumentedCommand(arguments, "program", "python", "unittest")
    if name == "nox":
        return _instrument_nox(head, options)
    return None


def build_reporter_variables(
    command: InstrumentedCommand, python_path: str, report_prefix: str, pytest_report: str
) -> dict[str, str]:
    """Return the variables that load the reporters into any Python that `command` starts."""
    paths = [path for path in python_path.split(":") if path and path != REPORTERS_DIRECTORY]
    if command.report_format == "unittest" or command.kind == "program":
        paths.insert(0, REPORTERS_DIRECTORY)
    variables = {
        "JANITOR_UNITTEST_REPORT": f"{report_prefix}.unittest",
        "JANITOR_PYTEST_REPORT": pytest_report,
    }
    if paths or python_path:
        variables["PYTHONPATH"] = ":".join(paths)
    return variables


def _restore_python_path(head: list[str]) -> list[str]:
    """In `env PYTHONPATH=src python`, the assignment would drop the reporters."""
    return [re.sub("^PYTHONPATH=", f"PYTHONPATH={REPORTERS_DIRECTORY}:", word) for word in head]


def _instrument_pytest(head: list[str], options: list[str]) -> InstrumentedCommand:
    """The report comes from PYTEST_ADDOPTS, unless `options` has its own `--junitxml`."""
    junit_option = re.search(r"(?:^|\0)--junit-?xml[=\0]([^\0]+)", "\0".join(options))
    end = options.index("--") if "--" in options else len(options)
    arguments = [*head, *options[:end], "--maxfail=0", *options[end:]]
    return InstrumentedCommand(
        arguments, "runner", "python", junit_path=junit_option[1] if junit_option else ""
    )


def _instrument_nox(head: list[str], options: list[str]) -> InstrumentedCommand:
    """Tests have no network, so sessions use the environments that setup made, or else /env."""
    reuse_options = ["--reuse-existing-virtualenvs"] if Path(".nox").is_dir() else ["--no-venv"]
    return InstrumentedCommand([*head, "--no-install", *reuse_options, *options])
