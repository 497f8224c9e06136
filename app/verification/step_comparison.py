"""Compares the steps of two test runs."""

from collections import Counter
from dataclasses import dataclass, field

from app.domain.test_results import CommandStep, TestRun
from app.text.markdown import format_code

COMMAND_NOT_FOUND = 127


@dataclass
class StepComparison:
    broken: list[str] = field(default_factory=list)  # Names of steps that worked and now fail.
    unknown: list[str] = field(default_factory=list)  # One clause for each inconclusive step.
    unblamed_tests: set[str] = field(default_factory=set)  # They fail where no test can pass.


def compare_steps(before: TestRun | None, after: TestRun) -> StepComparison:
    comparison = StepComparison()
    is_base_conclusive = (
        before is not None
        and all(step.is_conclusive for step in before.steps)
        and bool(before.steps)
    )
    for old_step, step in _pair_steps(before, after):
        if before and old_step and _cannot_run_tests(before, old_step, after, step):
            cause = next(filter(None, map(after.messages.get, step.failing)), "")
            clause = f"every test of {format_code(step.name)} fails before and after the change"
            comparison.unknown.append(f"{clause} ({format_code(cause)})" if cause else clause)
            comparison.unblamed_tests.update(step.failing)
        elif step.is_conclusive:
            continue
        elif step.state == "failed" and _has_succeeded_before(
            old_step, step, is_base_conclusive=is_base_conclusive
        ):
            comparison.broken.append(step.name)
        else:
            comparison.unknown.append(describe_step(step))
    return comparison


def describe_step(step: CommandStep) -> str:
    """Return a clause that says why the inconclusive `step` gave no result."""
    name = format_code(step.name)
    if step.state == "not_run":
        return f"{name} did not run"
    if step.state == "unreadable":
        return f"the report of {name} is unreadable ({format_code(step.detail)})"
    if step.state == "incomplete":
        return f"{name} may have stopped before its last test"
    if step.detail:
        return f"{name} failed. {step.detail.removesuffix('.')}"
    if step.exit_code == COMMAND_NOT_FOUND:
        return f"{name} was not found (exit code {COMMAND_NOT_FOUND})"
    return f"{name} fails with exit code {step.exit_code} and reports no failing test"


def _pair_steps(
    before: TestRun | None, after: TestRun
) -> list[tuple[CommandStep | None, CommandStep]]:
    """Pair by name and occurrence. A step whose file arguments changed is paired by position."""
    old_steps = _index_steps(before.steps if before else ())
    new_steps = _index_steps(after.steps)
    unmatched_steps = [step for key, step in old_steps.items() if key not in new_steps]
    pairs = []
    for key, step in new_steps.items():
        old_step = old_steps.get(key)
        if old_step is None:
            old_step = next(
                (
                    old
                    for old in unmatched_steps
                    if old.command.split()[:1] == step.command.split()[:1]
                ),
                None,
            )
            if old_step:
                unmatched_steps.remove(old_step)
        pairs.append((old_step, step))
    return pairs


def _index_steps(steps: tuple[CommandStep, ...]) -> dict[tuple[str, int], CommandStep]:
    counts: Counter[str] = Counter()
    indexed = {}
    for step in steps:
        counts[step.name] += 1
        indexed[step.name, counts[step.name]] = step
    return indexed


def _has_succeeded_before(
    old_step: CommandStep | None, step: CommandStep, *, is_base_conclusive: bool
) -> bool:
    if old_step is None:
        return is_base_conclusive
    # Failing tests can hide a second cause of the exit code, such as a coverage threshold.
    return old_step.state == "passed" or (
        old_step.state == "tests_failed" and not step.passed_count
    )


def _cannot_run_tests(
    before: TestRun, old_step: CommandStep, after: TestRun, step: CommandStep
) -> bool:
    """Return whether the step's tests all fail for a reason that the change has no part in."""
    if old_step.passed_count or step.passed_count or not (old_step.failing and step.failing):
        return False
    errors = set(after.get_test_names("error"))
    old_messages = {before.messages.get(name, "") for name in old_step.failing}
    setup_messages = {
        message for message in old_messages if message and "assert" not in message.lower()
    }
    return all(
        name in errors or after.messages.get(name) in setup_messages for name in step.failing
    )
