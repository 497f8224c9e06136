"""Scenarios for the automatic pipeline. After one user action, only Janitor and CI act."""

from app.demo.github import HostedRepository, SimulatedIssue, SimulatedPull
from app.demo.scenarios import pipeline_script
from app.demo.scenarios.ci import get_ci_conclusion, start_ci
from app.demo.scenarios.console import DemoConsole, wait_for_step
from app.demo.scenarios.sample_project import build_settings_file, create_sample_repository
from app.demo.service_process import ServiceProcess

# Delays are shortened. The digest is disabled, because it would run if the demo spans midnight.
TRIAGE_SETTINGS = "triage: {auto: true}\njudge: {auto: true, digest: false}\n"
MERGE_SETTINGS = "review: {auto: true, debounce: 0}\nmerge: {policy: bot}\n"
RELEASE_SETTINGS = "release: {auto: true, after: 0.1, verify_after: 0.1}\n"
PIPELINE_SETTINGS = (
    f"bugs: {{auto: true}}\n{TRIAGE_SETTINGS}implement: {{auto: true}}\n"
    f"{MERGE_SETTINGS}{RELEASE_SETTINGS}"
)
PACKAGE_FILES = {"pyproject.toml": '[project]\nname = "cart"\nversion = "1.0.0"\n'}


async def run_bug_to_release(service: ServiceProcess, console: DemoConsole) -> None:
    console.print_heading("From a bug that nobody has reported to a release")
    pipeline_script.register_bug_fix_responses(service.model)
    repo, maintainer = await create_sample_repository(service, "cart", PACKAGE_FILES)
    await maintainer.release("v1.0.0")
    start_ci(service.github, repo)

    await maintainer.push("main", build_settings_file(PIPELINE_SETTINGS), "chore: enable the bots")
    console.print_action("maintainer", f"enables the bots in {repo.full_name}, and goes home.")
    issue = await _wait_for_bug_report(service, console, repo)
    await _wait_for_merged_fix(service, console, repo, issue)
    await _wait_for_release(service, console, repo, issue)


async def run_declined_feature(service: ServiceProcess, console: DemoConsole) -> None:
    console.print_heading("A needless feature is declined")
    title = "Make shipping rules pluggable"
    pipeline_script.register_decline_responses(service.model, title)
    repo, _ = await create_sample_repository(
        service, "basket", build_settings_file(TRIAGE_SETTINGS)
    )

    issue = await repo.add_user("colleague", role="write").open_issue(
        title, "We may want others one day."
    )
    console.print_action("colleague", f"opens {repo.full_name}#{issue.number}, “{issue.title}”.")
    console.print_post("triage and the judge", await _wait_for_decision(service, issue, "Declined"))
    await wait_for_step(
        service, "the issue to be declined", lambda: issue.labels == ["case:declined"]
    )


async def run_outsider_report(service: ServiceProcess, console: DemoConsole) -> None:
    """Leave a decision for the visitor. If they admit the issue, it is implemented."""
    console.print_heading("An outsider's report waits for you")
    settings = build_settings_file(f"{TRIAGE_SETTINGS}implement: {{auto: true}}\n")
    repo, _ = await create_sample_repository(service, "receipt", settings)

    issue = await repo.add_user("outsider").open_issue(
        "Print the date on receipts", "I need it to claim my expenses."
    )
    console.print_action("outsider", f"opens {repo.full_name}#{issue.number}, “{issue.title}”.")
    await wait_for_step(
        service, "an alert for the issue", lambda: _has_logged_alert(service, repo, issue)
    )
    console.print_action(
        "janitor", "spends nothing on it, and lists it in Needs you for a writer's decision."
    )


def _has_logged_alert(
    service: ServiceProcess, repo: HostedRepository, issue: SimulatedIssue
) -> bool:
    return f"{repo.full_name}/issues/{issue.number}" in service.log.read_text()


async def run_branch_repair(service: ServiceProcess, console: DemoConsole) -> None:
    console.print_heading("A red main is repaired")
    pipeline_script.register_branch_repair_responses(service.model)
    repo, maintainer = await create_sample_repository(
        service, "till", build_settings_file(f"patrol: {{auto: true}}\n{MERGE_SETTINGS}")
    )
    start_ci(service.github, repo)

    broken_sha = await maintainer.push(
        "main", {"cart.py": pipeline_script.CART_WITH_TYPO}, "refactor: name the threshold"
    )
    await wait_for_step(
        service, "main to turn red", lambda: get_ci_conclusion(repo, broken_sha) == "failure"
    )
    console.print_action(
        "maintainer", f"pushes a typo to main in {repo.full_name}, and the CI fails."
    )

    pull = await _wait_for_pull(service, repo, "FREE_FROM")
    console.print_action(
        "janitor", "has the CI try again, reproduces the failure, and opens a repair."
    )
    console.print_post(f"#{pull.number} {pull.title}", pull.body)
    await _wait_for_merge(service, repo, pull)
    await wait_for_step(
        service,
        "main to turn green",
        lambda: get_ci_conclusion(repo, repo.branches["main"]) == "success",
    )
    console.print_action("janitor", "reviews it and merges it. Main is green.")


async def _wait_for_bug_report(
    service: ServiceProcess, console: DemoConsole, repo: HostedRepository
) -> SimulatedIssue:
    [issue] = await wait_for_step(
        service,
        "a reproduced bug",
        lambda: [issue for issue in repo.issues if "test_empty.py" in issue.body],
    )
    console.print_action(
        "janitor", "scans for bugs, sees the agent's test fail, and files an issue."
    )
    console.print_post(f"#{issue.number} {issue.title}", issue.body)
    console.print_post("triage and the judge", await _wait_for_decision(service, issue, "Admitted"))
    return issue


async def _wait_for_merged_fix(
    service: ServiceProcess, console: DemoConsole, repo: HostedRepository, issue: SimulatedIssue
) -> None:
    pull = await _wait_for_pull(service, repo, f"Closes #{issue.number}")
    await wait_for_step(
        service, "proof of the fix", lambda: "test_an_empty_cart_is_free" in pull.body
    )
    console.print_action(
        "janitor",
        "sees the new test fail before the fix and pass after it, and opens a pull request.",
    )
    console.print_post(f"#{pull.number} {pull.title}", pull.body)

    finding, *_ = await wait_for_step(
        service,
        "a finding",
        lambda: [comment for comment in pull.review_comments if "reproduced" in comment.body],
    )
    console.print_action("janitor", "reviews it in a fresh session, and blocks its own work.")
    console.print_post(f"{finding.path}, line {finding.thread.original.line}", finding.body)

    await _wait_for_merge(service, repo, pull)
    await wait_for_step(
        service,
        "a repair, and its thread resolved",
        lambda: len(pull.commits) == 2 and finding.thread.resolved,
    )
    console.print_action(
        "janitor", "pushes a repair, reviews and certifies that, and merges once the CI is green."
    )


async def _wait_for_release(
    service: ServiceProcess, console: DemoConsole, repo: HostedRepository, issue: SimulatedIssue
) -> None:
    [release] = await wait_for_step(
        service,
        "a release",
        lambda: [
            release for release in repo.releases if release.tag == "v1.0.1" and not release.draft
        ],
    )
    tagged_sha = repo.tags[release.tag]
    manifest = await repo.read_file(tagged_sha, "pyproject.toml")
    cart = await repo.read_file(tagged_sha, "cart.py")
    await wait_for_step(
        service, "the new version in the tag", lambda: manifest and b'"1.0.1"' in manifest
    )
    await wait_for_step(
        service, "the repaired fix in the tag", lambda: cart == pipeline_script.FIXED_CART.encode()
    )
    await wait_for_step(
        service, "green checks on the tag", lambda: get_ci_conclusion(repo, tagged_sha) == "success"
    )
    await wait_for_step(
        service, "the case to end", lambda: issue.state == "closed" and issue.labels == ["bug"]
    )
    console.print_action(
        "janitor",
        "raises the version through a pull request, tags the green commit, publishes and verifies.",
    )
    console.print_post(release.tag, release.body or "")


async def _wait_for_decision(service: ServiceProcess, issue: SimulatedIssue, decision: str) -> str:
    [body] = await wait_for_step(
        service,
        f"the decision “{decision}”",
        lambda: [comment.body for comment in issue.app_comments if decision in comment.body],
    )
    return body


async def _wait_for_pull(
    service: ServiceProcess, repo: HostedRepository, body_text: str
) -> SimulatedPull:
    [pull] = await wait_for_step(
        service,
        f"a pull request with “{body_text}”",
        lambda: [pull for pull in repo.pulls if body_text in pull.body],
    )
    return pull


async def _wait_for_merge(
    service: ServiceProcess, repo: HostedRepository, pull: SimulatedPull
) -> None:
    await wait_for_step(
        service,
        f"Janitor to merge #{pull.number}",
        lambda: pull.merged_by is service.github.app.bot,
    )
    results = {run.name: run.conclusion for run in repo.check_runs if run.head_sha == pull.head_sha}
    await wait_for_step(
        service,
        "a certificate and green checks",
        lambda: results == {"janitor/review": "success", "test": "success"},
    )
