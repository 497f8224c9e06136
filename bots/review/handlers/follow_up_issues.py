"""Files the non-blocking findings of Janitor's own merged pull requests, which have no author."""

import hashlib

from app.github.writes.issues import CreateIssue
from app.jobs.execution.invocation import Invocation
from bots.review.analysis.tracking import sort_by_severity
from bots.review.comments import format_finding
from bots.shared.review_state import get_review_settings, load_review_record


async def file_follow_up_issues(invocation: Invocation) -> None:
    context = invocation.context
    subject = invocation.subject
    settings = get_review_settings(invocation)
    if subject.author is None or subject.author.login != context.github.app.login:
        return
    record = await load_review_record(invocation, subject.number)
    findings = [
        finding for finding in record.open_findings if not finding.is_blocking(settings.block_at)
    ]
    for finding in sort_by_severity(findings)[: settings.max_findings]:
        details = format_finding(finding, context.github.web_url)
        body = f"#{subject.number} was merged with this finding open.\n\n{details}"
        if finding.security and not invocation.request.repository.private:
            key = hashlib.sha256(body.encode()).hexdigest()[:16]
            await context.private_findings.save_finding_and_alert(key, body, None, None)
        else:
            issue = CreateIssue(title=finding.title, body=body, labels=("bug",))
            writer = context.writer.with_scope(f"#{subject.number}")
            await writer.send(f"issue for {finding.id}", issue)
