"""Issues, comments, labels, roles and checks."""

from datetime import timedelta

from tests.support.github_client import edit_lines


async def test_permission_endpoint_for_each_role_returns_its_level(api):
    for login, role, private, expected in [
        ("maintainer", "maintain", True, ("write", "maintain")),
        ("triager", "triage", True, ("read", "triage")),
        ("auditor", "auditor:read", True, ("read", "auditor")),
        ("outsider", None, True, ("none", "")),
        ("outsider", None, False, ("read", "read")),
    ]:
        api.repo.add_user(login, role)
        api.repo.private = private
        permission = await api.request_json(f"GET collaborators/{login}/permission")
        assert (permission["permission"], permission["role_name"]) == expected
    assert (await api.call("GET collaborators/nobody/permission")).status_code == 404


async def test_comment_by_deleted_user_has_no_author(api):
    outsider = api.repo.add_user("outsider")
    issue = await outsider.open_issue("Broken")
    await outsider.comment(issue, "Still broken")
    outsider.delete_account()
    [deleted_user_comment] = await api.request_json("GET issues/1/comments")
    assert deleted_user_comment["user"] is None
    assert deleted_user_comment["performed_via_github_app"] is None


async def test_comment_edited_by_app_has_app_as_author(api):
    issue = await api.maintainer.open_issue("Broken")
    posted = await api.request_json("POST issues/1/comments", {"body": "Working"})
    await api.request_json(f"PATCH issues/comments/{posted['id']}", {"body": "Done"})
    [app_comment] = await api.request_json("GET issues/1/comments")
    assert app_comment["user"]["type"] == "Bot"
    assert app_comment["performed_via_github_app"]["id"] == api.github.app.id
    assert await api.request_json(f"GET issues/comments/{posted['id']}") == app_comment
    assert [(comment.earlier_bodies, comment.body) for comment in issue.app_comments] == [
        (["Working"], "Done")
    ]


async def test_comment_list_is_paginated(api):
    issue = await api.maintainer.open_issue("Busy")
    for number in range(101):
        await api.maintainer.comment(issue, str(number))
    assert len(await api.request_json("GET issues/1/comments")) == 30
    first = await api.call("GET issues/1/comments?per_page=500")
    assert f"/repositories/{api.repo.id}/" in first.links["next"]["url"]
    last = await api.call(f"GET {first.links['next']['url']}")
    assert ([item["body"] for item in last.json()], "next" in last.links) == (["100"], False)


async def test_comment_list_with_since_returns_updated_comments(api):
    issue = await api.maintainer.open_issue("Busy")
    for number in range(10):
        await api.maintainer.comment(issue, str(number))
    issue.comments[7].updated_at += timedelta(days=1)
    since = f"{issue.comments[7].updated_at:%Y-%m-%dT%H:%M:%SZ}"
    for path in ("issues/1/comments", "issues/comments"):
        payload = await api.request_json(f"GET {path}?since={since}")
        assert [item["body"] for item in payload] == ["7"]


async def test_text_outside_limits_returns_422(api):
    await api.maintainer.open_issue("Broken")
    for request, body, status in [
        ("POST issues/1/comments", {"body": "é" * 65_536}, 201),
        ("POST issues/1/comments", {"body": "x" * 65_537}, 422),
        ("POST issues/1/comments", {"body": " "}, 422),
        ("POST issues", {"title": "x" * 257}, 422),
        ("POST labels", {"name": "x" * 51}, 422),
        ("POST labels", {"name": "bug", "color": "#ff0000"}, 422),
        ("POST labels", {"name": "bug", "description": "x" * 101}, 422),
    ]:
        assert (await api.call(request, body)).status_code == status, body


async def test_issue_list_includes_pulls(api):
    await api.request_json("POST issues", {"title": "Broken", "labels": ["bug"]})
    await api.maintainer.open_pull("topic", edit_lines(line_1="one\n"))
    issues = await api.request_json("GET issues")
    assert ["pull_request" in issue for issue in issues] == [True, False]


async def test_issue_list_applies_filters(api):
    await api.request_json("POST issues", {"title": "Broken", "labels": ["bug"]})
    await api.request_json("POST issues", {"title": "Still open", "labels": ["bug"]})
    await api.request_json("PATCH issues/1", {"state": "closed", "state_reason": "not_planned"})
    closed_bugs = await api.request_json("GET issues?labels=bug&state=closed")
    assert closed_bugs == [await api.request_json("GET issues/1")]


async def test_issue_creation_with_issues_disabled_returns_410(api):
    api.repo.has_issues = False
    assert (await api.call("POST issues", {"title": "Broken"})).status_code == 410


async def test_comment_in_archived_repository_returns_403(api):
    await api.maintainer.open_issue("Broken")
    await api.repo.archive()
    assert (await api.call("POST issues/1/comments", {"body": "Hello"})).status_code == 403


async def test_labels_in_different_case_are_the_same(api):
    issue = await api.maintainer.open_issue("Broken")
    await api.request_json("POST labels", {"name": "janitor:review", "color": "00ff00"})
    response = await api.call("POST labels", {"name": "Janitor:Review"})
    assert response.json()["errors"][0]["code"] == "already_exists"
    await api.request_json("POST issues/1/labels", {"labels": ["JANITOR:REVIEW", "area/ui"]})
    assert issue.labels == ["janitor:review", "area/ui"]
    assert await api.request_json("GET labels") == await api.request_json("GET issues/1/labels")
    assert [(await api.call("DELETE issues/1/labels/area%2Fui")).status_code for _ in range(2)] == [
        200,
        404,
    ]


async def test_reaction_when_repeated_is_idempotent(api):
    pull = await api.maintainer.open_pull("topic", edit_lines(line_1="one\n"))
    comment = await api.maintainer.comment(pull, "Hello")
    [review_comment] = (
        await api.maintainer.review(pull, "Hello", comments=[("widgets.py", 1, "Here")])
    ).comments
    for path, post in {
        "issues/1": pull,
        f"issues/comments/{comment.id}": comment,
        f"pulls/comments/{review_comment.id}": review_comment,
    }.items():
        statuses = [
            (await api.call(f"POST {path}/reactions", {"content": "eyes"})).status_code
            for _ in range(2)
        ]
        assert (statuses, post.emoji) == ([201, 200], ["eyes"])
    response = await api.call(
        f"POST issues/comments/{review_comment.id}/reactions", {"content": "eyes"}
    )
    assert response.status_code == 404


ANNOTATION = {
    "path": "widgets.py",
    "start_line": 1,
    "end_line": 2,
    "annotation_level": "failure",
    "message": "Wrong",
}
OUTPUT = {"title": "Review", "summary": "One finding", "annotations": [ANNOTATION]}
FIX_ACTION = {"label": "Fix", "description": "Fix the findings", "identifier": "fix"}


async def test_check_run_update_with_conclusion_completes_and_appends_annotations(api):
    body = {
        "name": "review",
        "head_sha": api.repo.branches["main"],
        "status": "in_progress",
        "output": OUTPUT,
    }
    path = f"check-runs/{(await api.request_json('POST check-runs', body))['id']}"
    await api.request_json(
        f"PATCH {path}", {"conclusion": "failure", "output": OUTPUT, "actions": [FIX_ACTION]}
    )
    assert (await api.request_json(f"GET {path}"))["status"] == "completed"
    assert len(await api.request_json(f"GET {path}/annotations")) == 2
    assert api.repo.check_runs[0].actions == [FIX_ACTION]


async def test_check_run_with_invalid_field_returns_422(api):
    for change in [
        {"head_sha": "1" * 40},
        {"status": "completed"},
        {"conclusion": "stale"},
        {"output": {"title": "Review"}},
        {"output": OUTPUT | {"summary": "é" * 40_000}},
        {"output": OUTPUT | {"annotations": [ANNOTATION] * 51}},
        {"output": OUTPUT | {"annotations": [ANNOTATION | {"start_column": 1}]}},
        {"actions": [FIX_ACTION] * 4},
        {"actions": [FIX_ACTION | {"label": "x" * 21}]},
    ]:
        response = await api.call(
            "POST check-runs", {"name": "review", "head_sha": api.repo.branches["main"]} | change
        )
        assert response.status_code == 422, change
    assert api.repo.check_runs == []
    # The OpenAPI description also rejects some of these requests.
    assert all(" request $" in problem for problem in api.github.problems)
    api.github.problems.clear()


async def test_check_run_list_after_rerun_applies_filters(api):
    ci = api.repo.get_or_create_ci()
    sha = api.repo.branches["main"]
    await ci.report_check(sha, "test", "failure")
    await ci.report_check(sha, "test", None)
    for query, conclusions in {
        "": [None],
        "?filter=all": [None, "failure"],
        "?check_name=lint": [],
    }.items():
        response = await api.request_json(f"GET commits/main/check-runs{query}")
        assert [run["conclusion"] for run in response["check_runs"]] == conclusions


async def test_check_run_update_by_other_app_is_forbidden(api):
    failed = await api.repo.get_or_create_ci().report_check(
        api.repo.branches["main"], "test", "failure"
    )
    response = await api.call(f"PATCH check-runs/{failed.id}", {"conclusion": "success"})
    assert response.status_code == 403


async def test_job_log_redirects_to_download_that_takes_no_credential(api):
    sha = api.repo.branches["main"]
    failed = await api.repo.get_or_create_ci().report_check(
        sha, "test", "failure", log="FAILED test_widgets"
    )
    assert (await api.request_json(f"GET actions/jobs/{failed.id}"))["name"] == "test"
    link = (await api.call(f"GET actions/jobs/{failed.id}/logs")).headers["Location"]
    assert (await api.client.get(link)).text.endswith("Z FAILED test_widgets\n")
    await api.call(f"GET {link}")
    assert "credential followed a redirect" in api.github.problems.pop()


async def test_combined_status_uses_latest_state_of_each_context(api):
    ci = api.repo.get_or_create_ci("builder")
    sha = api.repo.branches["main"]
    assert (await api.request_json(f"GET commits/{sha}/status"))["state"] == "pending"
    for context, state, combined in [
        ("build", "error", "failure"),
        ("BUILD", "success", "success"),
        ("lint", "pending", "pending"),
    ]:
        await ci.report_status(sha, context, state)
        assert (await api.request_json(f"GET commits/{sha}/status"))["state"] == combined
