"""Files the operator's report as an issue. Janitor is its author, so it passes intake."""

from app.core.errors import JanitorError
from app.domain.records.issue_report import IssueReport
from app.github.errors import GitHubUnavailableError
from app.github.writes.issues import CreateIssue
from app.jobs.execution.invocation import Invocation
from app.text.markdown import join_paragraphs

LABEL_BY_CATEGORY = {"bug": "bug", "feature": "enhancement"}
SIGNATURE = "_Filed by Janitor's operator, from the dashboard._"
SHADOW_MODE_MESSAGE = (
    "This repository is in shadow mode, so Janitor writes nothing to it. "
    "Turn `shadow` off, and file it again."
)


async def file_report(invocation: Invocation) -> None:
    key = str(invocation.request.options["report"])
    report = await invocation.context.records.get(IssueReport, key)
    assert report, "the dashboard stores the report before it queues this request"
    if report.number:
        return
    body = join_paragraphs(str(invocation.request.options["body"]), SIGNATURE)
    issue = CreateIssue(title=report.title, body=body, labels=(LABEL_BY_CATEGORY[report.category],))
    try:
        result = await invocation.context.writer.with_scope(f"report {key}").send("issue", issue)
    except GitHubUnavailableError:
        raise  # The handler is retried.
    except JanitorError as error:
        await invocation.context.records.put(report.with_problem(str(error)), key)
        return
    filed = report.replace(number=result.number, url=result.html_url, problem="", body="")
    await invocation.context.records.put(
        report.with_problem(SHADOW_MODE_MESSAGE) if result.shadowed else filed, key
    )
