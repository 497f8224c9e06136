"""Commits, checks, workflow runs and statuses as JSON."""

from dataclasses import asdict
from urllib.parse import quote

from app.demo.github.patches import ParsedPatch
from app.demo.github.payloads import Json, accounts, format_timestamp
from app.demo.github.state.accounts import format_node_id
from app.demo.github.state.git import SimulatedCommit
from app.demo.github.state.records import SimulatedCheckRun, SimulatedCheckSuite, SimulatedStatus
from app.demo.github.state.repository import SimulatedRepository

_FILE_STATUSES = {"A": "added", "D": "removed", "M": "modified", "R": "renamed", "T": "changed"}
_CONCLUSIONS_BY_SEVERITY = (
    "action_required",
    "startup_failure",
    "cancelled",
    "timed_out",
    "failure",
    "success",
    "neutral",
    "skipped",
)


def render_commit(repo: SimulatedRepository, record: SimulatedCommit) -> Json:
    def render_link(sha: str) -> Json:
        return {
            "sha": sha,
            "url": f"{repo.url}/git/commits/{sha}",
            "html_url": f"{repo.html_url}/commit/{sha}",
        }

    verified = record.sha in repo.site.verified_commits
    return {
        **render_link(record.sha),
        "node_id": f"C_{record.sha}",
        "author": asdict(record.author),
        "committer": asdict(record.committer),
        "tree": {"sha": record.tree, "url": f"{repo.url}/git/trees/{record.tree}"},
        "message": record.message,
        "parents": [render_link(parent) for parent in record.parents],
        "verification": {
            "verified": verified,
            "reason": "valid" if verified else "unsigned",
            "signature": None,
            "payload": None,
            "verified_at": record.committer.date if verified else None,
        },
    }


def render_listed_commit(repo: SimulatedRepository, record: SimulatedCommit) -> Json:
    data = render_commit(repo, record)
    url = f"{repo.url}/commits/{record.sha}"
    top_level_fields = {key: data.pop(key) for key in ("sha", "node_id", "html_url", "parents")}
    links = {"url": url, "comments_url": f"{url}/comments", "author": None, "committer": None}
    return top_level_fields | links | {"commit": data | {"comment_count": 0}}


def render_event_commit(record: SimulatedCommit) -> Json:
    return {
        "id": record.sha,
        "tree_id": record.tree,
        "message": record.message,
        "timestamp": record.committer.date,
        "author": {"name": record.author.name, "email": record.author.email},
        "committer": {"name": record.committer.name, "email": record.committer.email},
    }


def render_pushed_commit(repo: SimulatedRepository, record: SimulatedCommit) -> Json:
    return {
        **render_event_commit(record),
        "distinct": True,
        "url": f"{repo.html_url}/commit/{record.sha}",
        **{
            key: [path for path, change in record.changes.items() if change in letters]
            for key, letters in (("added", "A"), ("removed", "D"), ("modified", "MT"))
        },
    }


def render_changed_file(repo: SimulatedRepository, sha: str, patch: ParsedPatch) -> Json:
    path = quote(patch.path)
    added = patch.count_lines(b"+")
    removed = patch.count_lines(b"-")
    text = b"\n".join(line for hunk in patch.hunks for line in hunk.lines).decode(errors="replace")
    return {
        "sha": patch.blob,
        "filename": patch.path,
        "status": _FILE_STATUSES[patch.status],
        "additions": added,
        "deletions": removed,
        "changes": added + removed,
        "blob_url": f"{repo.html_url}/blob/{sha}/{path}",
        "raw_url": f"{repo.html_url}/raw/{sha}/{path}",
        "contents_url": f"{repo.url}/contents/{path}?ref={sha}",
        **({"patch": text} if text else {}),
        **({"previous_filename": patch.old_path} if patch.status == "R" else {}),
    }


def render_check_suite(suite: SimulatedCheckSuite) -> Json:
    repo = suite.repository
    conclusions = (
        [suite.halt] if suite.halt else [*{run.name: run.conclusion for run in suite.runs}.values()]
    )
    completed = bool(conclusions) and all(conclusions) and not suite.has_pending_jobs
    if completed:
        status = "completed"
    elif suite.runs:
        status = "in_progress"
    else:
        status = "queued"
    return {
        "id": suite.id,
        "node_id": format_node_id("CS", suite.id),
        "head_branch": suite.ref
        or next((name for name, sha in repo.branches.items() if sha == suite.head_sha), None),
        "head_sha": suite.head_sha,
        "status": status,
        "conclusion": min(conclusions, key=_CONCLUSIONS_BY_SEVERITY.index) if completed else None,
        "url": f"{repo.url}/check-suites/{suite.id}",
        "before": None,
        "after": suite.head_sha,
        "pull_requests": _render_associated_pulls(repo, suite.head_sha),
        "app": accounts.render_app(repo.site, suite.app),
        **dict.fromkeys(("created_at", "updated_at"), format_timestamp(suite.created_at)),
    }


def render_listed_suite(suite: SimulatedCheckSuite, head: SimulatedCommit) -> Json:
    repo = suite.repository
    return render_check_suite(suite) | {
        "repository": accounts.render_repository(repo),
        "head_commit": render_pushed_commit(repo, head),
        "latest_check_runs_count": len({run.name for run in suite.runs}),
        "check_runs_url": f"{repo.url}/check-suites/{suite.id}/check-runs",
    }


def render_workflow_run(suite: SimulatedCheckSuite, head: SimulatedCommit) -> Json:
    repo = suite.repository
    suite_payload = render_check_suite(suite)
    url = f"{repo.url}/actions/runs/{suite.id}"
    workflow = next(other.id for other in repo.check_suites if other.workflow == suite.workflow)
    shared_keys = (
        "id",
        "head_branch",
        "head_sha",
        "status",
        "conclusion",
        "pull_requests",
        "created_at",
        "updated_at",
    )
    return {
        **{key: suite_payload[key] for key in shared_keys},
        **{
            f"{part}_url": f"{url}/{part}"
            for part in ("jobs", "logs", "artifacts", "cancel", "rerun")
        },
        **dict.fromkeys(("name", "display_title"), suite.workflow),
        **dict.fromkeys(("repository", "head_repository"), accounts.render_repository(repo)),
        "node_id": format_node_id("WFR", suite.id),
        "url": url,
        "html_url": f"{repo.html_url}/actions/runs/{suite.id}",
        "run_number": suite.id,
        "event": suite.event,
        "path": f".github/workflows/{suite.workflow.lower()}.yml",
        "workflow_id": workflow,
        "workflow_url": f"{repo.url}/actions/workflows/{workflow}",
        "check_suite_id": suite.id,
        "check_suite_url": suite_payload["url"],
        "head_commit": render_event_commit(head),
    }


def render_check_run(run: SimulatedCheckRun) -> Json:
    repo = run.suite.repository
    url = f"{repo.url}/check-runs/{run.id}"
    return {
        **_render_run_fields(run),
        "url": url,
        "external_id": run.external_id,
        "details_url": run.details_url,
        "output": {
            "title": run.title,
            "summary": run.summary,
            "text": run.text,
            "annotations_count": len(run.annotations),
            "annotations_url": f"{url}/annotations",
        },
        "check_suite": {"id": run.suite.id},
        "app": accounts.render_app(repo.site, run.suite.app),
        "pull_requests": _render_associated_pulls(repo, run.head_sha),
    }


def render_annotation(run: SimulatedCheckRun, annotation: Json) -> Json:
    blob = f"{run.suite.repository.html_url}/blob/{run.head_sha}/{annotation['path']}"
    return (
        dict.fromkeys(("start_column", "end_column", "title", "raw_details"))
        | annotation
        | {"blob_href": blob}
    )


def render_job(run: SimulatedCheckRun) -> Json:
    repo = run.suite.repository
    return {
        **_render_run_fields(run),
        "url": f"{repo.url}/actions/jobs/{run.id}",
        "run_id": run.suite.id,
        "run_url": f"{repo.url}/actions/runs/{run.suite.id}",
        "workflow_name": run.suite.workflow,
        "head_branch": render_check_suite(run.suite)["head_branch"],
        "created_at": format_timestamp(run.started_at),
        "check_run_url": f"{repo.url}/check-runs/{run.id}",
        "labels": ["ubuntu-latest"],
        **dict.fromkeys(("runner_id", "runner_name", "runner_group_id", "runner_group_name")),
    }


def render_status(repo: SimulatedRepository, record: SimulatedStatus) -> Json:
    return {
        "url": f"{repo.url}/statuses/{record.sha}",
        "avatar_url": None,
        "id": record.id,
        "node_id": format_node_id("SC", record.id),
        "state": record.state,
        "description": record.description,
        "target_url": None,
        "context": record.context,
        **dict.fromkeys(("created_at", "updated_at"), format_timestamp(record.created_at)),
    }


def _render_run_fields(run: SimulatedCheckRun) -> Json:
    return {
        "id": run.id,
        "node_id": format_node_id("CR", run.id),
        "name": run.name,
        "head_sha": run.head_sha,
        "html_url": f"{run.suite.repository.html_url}/runs/{run.id}",
        "status": run.status,
        "conclusion": run.conclusion,
        "started_at": format_timestamp(run.started_at),
        "completed_at": format_timestamp(run.completed_at),
    }


def _render_associated_pulls(repo: SimulatedRepository, sha: str) -> list[Json]:
    """Render the open pull requests that contain `sha`. As on GitHub, forks are excluded."""
    summary = {"id": repo.id, "url": repo.url, "name": repo.name}
    return [
        {
            "url": f"{repo.url}/pulls/{pull.number}",
            "id": pull.id,
            "number": pull.number,
            "head": {"ref": pull.head, "sha": pull.head_sha, "repo": summary},
            "base": {"ref": pull.base, "sha": pull.base_sha, "repo": summary},
        }
        for pull in repo.open_pulls
        if pull.source is repo and sha in pull.commits
    ]
