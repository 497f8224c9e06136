"""Explains why a setup command failed, and which setting or file can fix it."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from app.domain.test_results import CommandStep, TestRun
from app.text.markdown import format_code
from app.text.output_excerpts import extract_error_lines

REFUSAL_PREFIX = "Setup could not reach"
# A run with this command stands for a missing toolchain. Its output is a cause and a remedy.
TOOLCHAIN_COMMAND = "install toolchains"
MAX_EXCERPT_CHARACTERS = 700


class _FailureKind(NamedTuple):
    pattern: re.Pattern[str]
    cause: str
    remedy: str
    is_host_failure: bool = False  # No other command would avoid it.


# The first match wins: pip reports a missing version for an index that it could not reach, too.
FAILURE_KINDS = (
    _FailureKind(
        re.compile(rf"{REFUSAL_PREFIX} .* is not in `sandbox\."),
        "The sandbox refused a connection.",
        "The operator can allow the host with that setting. Otherwise, set `setup` to a command "
        "that does not need it.",
    ),
    _FailureKind(
        re.compile(
            r"CERTIFICATE_VERIFY_FAILED|UnknownIssuer|SELF_SIGNED_CERT|UNABLE_TO_(VERIFY|GET_ISSUER)"
            r"|signed by unknown authority|PKIX path building"
        ),
        "The package index's certificate is not trusted.",
        "The operator can name its certificate authority in `sandbox.ca_bundle`.",
        is_host_failure=True,
    ),
    _FailureKind(
        re.compile(
            r"(?i)ProxyError|tunnel (connection failed|error)|NewConnectionError"
            r"|ECONNRE(FUSED|SET)(?!.*Will retry)"
            r"|ENOTFOUND|EAI_AGAIN|ETIMEDOUT|could not resolve host|connection (refused|timed out)"
            r"|\b50[234]\b.{0,20}(bad gateway|unavailable|gateway time)"
            rf"|too many 50\d error|\bE50[234]\b|{REFUSAL_PREFIX}"
        ),
        "The package index is unreachable.",
        "Check the index's address in the project and in the operator's `sandbox.setup_env`, "
        "and try again when it responds.",
        is_host_failure=True,
    ),
    _FailureKind(
        re.compile(r"(?i)\bE401\b|FETCH_401|\b401\b.{0,20}(unauthorized|error)|User for \S+:"),
        "The package index requires credentials.",
        "The operator can list the index under `sandbox.index_credentials`. Only the target "
        "branch's setup gets them.",
        is_host_failure=True,
    ),
    _FailureKind(
        re.compile(
            r"(?i)\b(parse|parsing|read|invalid|broken|corrupt|syntax|unknown token)[^\n]{0,80}"
            r"(lock ?file|[.-]lock\b)|BROKEN_LOCKFILE|OUTDATED_LOCKFILE|LOCKFILE_\w*MISMATCH"
            r"|LOCKFILE_MISSING|can only install (packages when|with an existing)"
            r"|lock ?file[^\n]{0,80}(needs to be updated|would have been modified|had changes)"
            r"|changed significantly since poetry.lock|missing go.sum entry|EINTEGRITY"
        ),
        "The lock file is invalid, or does not match the manifest.",
        "Regenerate the lock file and commit it, or set `setup` to a command that ignores it.",
    ),
    _FailureKind(
        re.compile(
            r"(?i)No matching (distribution|version) found|ETARGET|NO_MATCHING_VERSION|\bE404\b"
            r"|FETCH_404|there is no version of|not found in the package\s+registry"
            r"|unknown revision"
            r"|Couldn't find (any versions|package)|doesn't match any versions|No version matching"
            r"|failed to select a version|No candidates found|Could not find (gem|artifact)"
        ),
        "A required package or version does not exist in the package index.",
        "Correct the requirement in the manifest. If the package is private, the operator can "
        "set its index in `sandbox.setup_env`.",
    ),
    _FailureKind(
        re.compile(r"(?m)command not found|^(\S*sh): (\d+: )?\S+: not found$"),
        "A program is missing.",
        "Add it under `tools`, or set `setup` in the settings.",
    ),
)


def explain_setup_failure(run: TestRun) -> tuple[str, str]:
    """Return the cause of the failed setup `run` with its relevant output, and the remedy."""
    if run.command == TOOLCHAIN_COMMAND:
        cause, _, remedy = run.output.rpartition("\n")
        return cause, remedy
    excerpt = summarize_command_output(run.output)
    if run.limit:
        setting = {"time": "setup_timeout", "processes": "processes"}.get(run.limit)
        return excerpt, f"The operator can raise `sandbox.{setting or f'{run.limit}_mb'}`."
    for kind in FAILURE_KINDS:
        if kind.pattern.search(run.output):
            return f"{kind.cause} {excerpt}", kind.remedy
    return excerpt, "Correct the project's dependencies, or set `setup` in the settings."


def is_host_failure(run: TestRun) -> bool:
    """Return whether the setup `run` failed because of the network, a limit or a toolchain."""
    kind = next((kind for kind in FAILURE_KINDS if kind.pattern.search(run.output)), None)
    return bool(run.limit or run.command == TOOLCHAIN_COMMAND or (kind and kind.is_host_failure))


def summarize_command_output(output: str) -> str:
    """Return a sentence with the first error in `output`, or else with its last line."""
    refusals = [line for line in output.splitlines() if line.startswith(REFUSAL_PREFIX)]
    if refusals:
        return " ".join(refusals)
    excerpt = " ".join(extract_error_lines(output))[:MAX_EXCERPT_CHARACTERS]
    return f"It said: {format_code(excerpt)}." if excerpt else ""


def add_setup_failures(run: TestRun, failures: Sequence[TestRun]) -> TestRun:
    """Return `run` with a failed step for each project that it covers and that is not installed."""
    steps = [
        CommandStep(
            command=failure.command,
            state="failed",
            is_setup=True,
            exit_code=failure.exit_code,
            detail=" ".join(explain_setup_failure(failure)),
        )
        for failure in failures
    ]
    outputs = [f"Error: {step.command} failed. {step.detail}" for step in steps]
    return run.replace(steps=(*steps, *run.steps), output="\n".join([run.output, *outputs]))
