"""Derives a branch's health from its checks."""

from collections.abc import Sequence

from app.domain.ci.status import CiCheck, compute_ci_status
from app.domain.records.patrol import BranchHealth


def list_failures(checks: Sequence[CiCheck]) -> list[CiCheck]:
    return [check for check in checks if check.is_code_failure]


def list_check_names(checks: Sequence[CiCheck]) -> tuple[str, ...]:
    return tuple(sorted({check.name for check in checks}))


def get_health(checks: Sequence[CiCheck]) -> BranchHealth:
    ci_checks = [check for check in checks if not check.is_own]
    if list_failures(ci_checks):
        return "red"
    if any(check.conclusion is None for check in ci_checks):
        return "pending"
    return "green" if compute_ci_status(ci_checks).colour == "green" else "unchecked"
