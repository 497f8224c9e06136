"""Restrictions on a repository's settings file.

They exist because a repository's writers need not be the operator who pays for the service.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from app.settings.errors import (
    KeyPath,
    ValidationIssue,
    format_alternatives,
    format_suggestion,
    quote_input,
)

FlatSettings = Mapping[KeyPath, Any]  # For example: ("review", "auto") -> True

OPERATOR_ONLY_REASONS = {
    "sandbox": "the sandbox protects the operator's machine",
    "agents": (
        "an agent profile runs a program with the operator's keys. Choose one by name with `agent`"
    ),
    "attention_hook": "the hook runs on the operator's machine",
    "hook": "the hook runs on the operator's machine",
    "max_workers": "the workers are shared by all repositories",
    "disk_cap_gb": "the disk is shared by all repositories",
    **dict.fromkeys(
        ("poll_seconds", "catch_up_seconds", "sweep_seconds"), "it applies to the whole service"
    ),
    "quiet_hours": "quiet hours apply to the whole service",
    "service_budget": "it applies to other repositories too. This one's is under `budget`",
    "dropped": "only the operator chooses which repositories are served",
    "defaults": (
        "it applies to other repositories too. Write this repository's settings at the top level"
    ),
    "repositories": (
        "it applies to other repositories too. Write this repository's settings at the top level"
    ),
}


def explain_operator_keys(issues: Sequence[ValidationIssue]) -> Iterator[ValidationIssue]:
    """Replace the unknown-key message for operator-only keys, which are not typos."""
    for issue in issues:
        reason = OPERATOR_ONLY_REASONS.get(str(issue.key[0])) if len(issue.key) == 1 else None
        if reason:
            yield ValidationIssue(issue.key, f"can be set only by the operator: {reason}.")
        else:
            yield issue


def find_exceeded_limits(
    file_values: FlatSettings, allowed: FlatSettings
) -> Iterator[ValidationIssue]:
    """Yield an issue for each setting in `file_values` that loosens a limit in `allowed`.

    The operator can tighten a limit at any time, so these do not make the file invalid.
    """
    for key, value in file_values.items():
        allowed_value = allowed.get(key)
        if key[0] == "budget" and allowed_value is not None and value > allowed_value:
            yield ValidationIssue(
                key, f"can lower the operator's budget of {allowed_value:,.10g}, but not raise it."
            )
        elif key == ("max_open_prs",) and value > allowed_value:
            yield ValidationIssue(
                key, f"can lower the operator's limit of {allowed_value}, but not raise it."
            )
        elif _is_repository_or_bot_setting(key, "shadow") and allowed_value and not value:
            yield ValidationIssue(
                key,
                "is enabled by the operator, and only the operator can disable it. Remove this.",
            )


def find_forbidden_settings(file_values: FlatSettings) -> Iterator[ValidationIssue]:
    for key, value in file_values.items():
        if _is_repository_or_bot_setting(key, "paused") and value:
            yield ValidationIssue(
                key, "can be set only by the operator. A writer can comment `/janitor pause`."
            )
        elif key == ("protected_paths",):
            for index, pattern in enumerate(value):
                if pattern.startswith("!"):
                    yield ValidationIssue(
                        (*key, index),
                        f"can add paths, but only the operator can remove {quote_input(pattern)}.",
                    )


def remove_pause_settings(file_values: FlatSettings) -> FlatSettings:
    """Ignore `paused: false` in a file.

    Rejecting it would make the file invalid during an operator's pause, and so block commands.
    """
    return {
        key: value
        for key, value in file_values.items()
        if not _is_repository_or_bot_setting(key, "paused")
    }


def find_unknown_profiles(
    values: FlatSettings, profiles: Sequence[str]
) -> Iterator[ValidationIssue]:
    for key, name in values.items():
        if _is_repository_or_bot_setting(key, "agent") and name not in profiles:
            message = (
                f"must be one of the operator's agent profiles ({format_alternatives(profiles)}), "
                f"not {quote_input(name)}."
            )
            yield ValidationIssue(key, message + format_suggestion(name, profiles))


def _is_repository_or_bot_setting(key: KeyPath, name: str) -> bool:
    """Return whether `key` is the setting `name` at the top level or in a bot's section."""
    return key[-1] == name and len(key) <= 2 and key[0] != "env"
