"""Reads what CI has reported on the head so far, for the reviewer's prompt."""

import asyncio

from app.domain.ci.status import CiCheck
from app.github.errors import GitHubRefusedError
from app.github.reads.ci import fetch_job_log, fetch_reported_checks
from app.github.reads.repository import RepositoryApi
from app.text.markdown import join_paragraphs

MAX_LISTED_CHECKS = 50
MAX_DETAILED_FAILURES = 2  # Each log costs one request.
MAX_FAILURE_CHARACTERS = 3000


async def fetch_ci_summary(github: RepositoryApi, sha: str) -> str:
    """Return a line for each check, failures first, and the output of the first failures."""
    try:
        checks = await fetch_reported_checks(github, sha)
    except GitHubRefusedError:  # A review does not depend on CI.
        return ""
    checks.sort(key=lambda check: not check.has_failed)
    lines = [
        f"{check.name}: {check.conclusion or 'not finished'}"
        for check in checks[:MAX_LISTED_CHECKS]
    ]
    failures = [check for check in checks if check.is_code_failure][:MAX_DETAILED_FAILURES]
    outputs = await asyncio.gather(*(_fetch_output(github, check) for check in failures))
    return join_paragraphs("\n".join(lines), *outputs)


async def _fetch_output(github: RepositoryApi, check: CiCheck) -> str:
    log = await fetch_job_log(github, check.job, MAX_FAILURE_CHARACTERS) if check.job else ""
    output = log or check.summary[:MAX_FAILURE_CHARACTERS]
    return f"Output of {check.name}:\n{output}" if output else ""
