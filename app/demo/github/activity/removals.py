"""Deletes and transfers issues."""

from app.demo.github.activity import issues
from app.demo.github.payloads import accounts, posts
from app.demo.github.state.accounts import SimulatedAccount
from app.demo.github.state.records import SimulatedIssue
from app.demo.github.state.repository import SimulatedRepository


def delete_issue(issue: SimulatedIssue, actor: SimulatedAccount) -> None:
    _remove_issue(issue)
    issues.record_and_emit_issue_event(issue, "deleted", actor)


def transfer_issue(
    issue: SimulatedIssue, actor: SimulatedAccount, to: SimulatedRepository
) -> SimulatedIssue:
    _remove_issue(issue)
    new_issue = issues.open_issue(to, issue.author, issue.title, issue.body)
    issue.repository.transferred_issues[issue.number] = new_issue
    changes = {
        "new_issue": posts.render_issue(new_issue),
        "new_repository": accounts.render_repository(to),
    }
    issues.record_and_emit_issue_event(issue, "transferred", actor, changes=changes)
    return new_issue


def _remove_issue(issue: SimulatedIssue) -> None:
    del issue.repository.issues_by_number[issue.number]
    issue.repository.removed_issue_count += 1
