"""Formats a bisection as Markdown, for every bot and for the command line."""

from app.domain.bisection import Bisection
from app.text.formatting import format_count, format_duration
from app.text.markdown import format_code

MAX_SUBJECT_CHARACTERS = 100


def format_bisection(bisection: Bisection) -> str:
    """Return one line that names the commit, the remaining range, or why there is neither."""
    verb = "Fixed" if bisection.head.state == "passed" else "Broken"
    if commit := bisection.commit:
        subject = format_code(commit.subject[:MAX_SUBJECT_CHARACTERS])
        return f"{verb} by {commit.sha[:10]} {subject}."
    if remaining := bisection.remaining:
        commits = format_count(remaining.commit_count, "commit")
        revisions = format_code(f"{remaining.after[:10]}..{remaining.until[:10]}")
        return f"{verb} somewhere in {revisions} ({commits}). {bisection.reason}"
    return bisection.reason


def format_bisection_cost(bisection: Bisection) -> str:
    cost = (
        f"{format_count(bisection.run_count, 'test run')} in {format_duration(bisection.seconds)}"
    )
    if bisection.searched is None:
        return f"{cost}."
    return f"Bisected {format_count(bisection.searched.commit_count, 'commit')} with {cost}."
