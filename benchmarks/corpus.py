"""Installs and tests each checkout in a directory, with no settings and no model."""

import argparse
import tempfile
import time
from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path

from app.core.errors import JanitorError
from app.domain.test_results import TestRun
from app.local.environment import LocalEnvironment, create_local_sandbox, load_operator_settings
from app.settings.credentials import load_environment
from app.settings.sections.repository import RepositorySettings
from app.workspace.workspace import SetupFailedError
from bots import REGISTRY

TARGET_PERCENT = 95
MAX_OUTPUT_LINES = 30
MAX_LISTED_REASONS = 3


@dataclass
class CheckoutResult:
    derivation_notes: tuple[str, ...] = ()
    run: TestRun | None = None
    error: str = ""
    cold_setup_seconds: float = 0
    warm_setup_seconds: float = 0

    @property
    def has_per_test_results(self):
        """Collection errors alone, or a run that a limit stopped, do not count."""
        return bool(self.run and not self.run.limit and self.run.get_test_names("passed"))


def parse_arguments(arguments):
    parser = argparse.ArgumentParser(prog="corpus", description=__doc__)
    parser.add_argument("directory", type=Path, help="contains one git checkout per subdirectory")
    parser.add_argument("names", nargs="*", help="the subdirectories to run (default: all)")
    parser.add_argument("--timeout", type=float, default=600, help="for one suite, in seconds")
    parser.add_argument("--config", type=Path, help="the operator's settings, for `sandbox`")
    parser.add_argument(
        "--state-dir", type=Path, help="keeps the caches; setup is cold only on the first run"
    )
    parser.add_argument("--verbose", action="store_true", help="print the output of failed runs")
    options = parser.parse_intermixed_args(arguments)

    available_names = sorted(path.parent.name for path in options.directory.glob("*/.git"))
    if not available_names:
        parser.error(f"{options.directory} has no subdirectory that is a git checkout")
    if missing_names := sorted(set(options.names) - set(available_names)):
        parser.error(f"{options.directory} has no checkout named {', '.join(missing_names)}")
    options.names = options.names or available_names
    return options


async def measure_checkout(path, options, state_directory):
    """Open HEAD with an empty cache, then open it again as a second job and run the suite."""
    result = CheckoutResult()
    try:
        local = await LocalEnvironment.from_path(path)
        local = replace(local, environment=load_environment(state_directory))
        commit = await local.checkout.resolve_revision("HEAD")
        service = load_operator_settings(REGISTRY, options.config).service
        sandbox = await create_local_sandbox(service, local.environment)
        settings = RepositorySettings(test_timeout=options.timeout)
        for is_warm in (False, True):
            async with (
                local.open_scratch_repository(commit) as git,
                local.open_workspace(git, settings, sandbox) as workspace,
            ):
                started_at = time.perf_counter()
                try:
                    await workspace.open(commit, target_commit=commit)
                finally:
                    result.derivation_notes = workspace.commands.derivation_notes
                if is_warm:
                    result.warm_setup_seconds = time.perf_counter() - started_at
                    result.run = await workspace.run_tests(commit, rerun=True)
                else:
                    result.cold_setup_seconds = time.perf_counter() - started_at
    except SetupFailedError as error:
        result.run = error.run
        result.error = str(error)
    except JanitorError as error:
        result.error = str(error)
    return result


def format_outcome(result):
    run = result.run
    if result.error or run is None:
        return f"NO RESULTS: {result.error or 'no test command was derived'}"
    label = "test by test" if result.has_per_test_results else "NO PER-TEST RESULTS"
    skipped_share = len(run.get_test_names("skipped")) / len(run.cases) if run.cases else 0
    return (
        f"{label}: {run.summary}; {skipped_share:.0%} skipped; "
        f"setup {result.cold_setup_seconds:.1f} s cold, {result.warm_setup_seconds:.1f} s warm; "
        f"tests {run.seconds:.1f} s"
    )


def list_details(run):
    """Return the inconclusive steps, and the most frequent reasons for failures and skips."""
    lines = [f"step {step.state}: {step.name}" for step in run.steps if not step.is_conclusive]
    for label, names in (("failed", run.failing), ("skipped", run.get_test_names("skipped"))):
        reasons = Counter(run.messages.get(name, "") for name in names)
        lines += [
            f"{count:,} {label}: {reason}"
            for reason, count in reasons.most_common(MAX_LISTED_REASONS)
        ]
    return lines


def print_result(name, result, *, is_verbose):
    lines = list(result.derivation_notes)
    if run := result.run:
        lines += list_details(run)
        if is_verbose and not run.passed:
            lines += [f"| {line}" for line in run.output.splitlines()[-MAX_OUTPUT_LINES:]]
    print(f"  {name}: {format_outcome(result)}", *lines, sep="\n      ", flush=True)


async def run(report):
    if not report.arguments:
        print('  needs a directory of checkouts: make bench ARGS="corpus DIRECTORY"')
        return
    options = parse_arguments(report.arguments)
    success_count = 0
    for name in options.names:
        with tempfile.TemporaryDirectory() as temporary_directory:
            state_directory = options.state_dir or Path(temporary_directory)
            result = await measure_checkout(options.directory / name, options, state_directory)
        print_result(name, result, is_verbose=options.verbose)
        if result.has_per_test_results:
            success_count += 1
    report.record_figure(
        f"checkouts with per-test results ({success_count} of {len(options.names)})",
        100 * success_count / len(options.names),
        "%",
        at_least=TARGET_PERCENT,
    )
