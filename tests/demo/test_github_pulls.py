"""Pull requests, review comment positions and threads."""

import random

import pytest

from app.demo.github import ApiResponseError, FileWithMode
from tests.support.github_client import FILES, LINES, edit_lines


@pytest.fixture
async def pull(api):
    """A pull request whose hunks cover lines 2 to 8 and 27 to 33."""
    return await api.maintainer.open_pull("topic", edit_lines(line_5="five\n", line_30="thirty\n"))


def build_review(*comments, **details):
    return {
        "event": "COMMENT",
        "body": "Review",
        "comments": [{"path": "widgets.py", "body": "Here"} | item for item in comments],
    } | details


async def post_graphql(api, query, token=None, **variables):
    return await api.request_json(
        "POST /graphql", {"query": query, "variables": variables}, token=token
    )


async def test_pull_creation_with_invalid_head_returns_422(api, pull):
    await api.request_json(
        "POST git/refs", {"ref": "refs/heads/same", "sha": api.repo.branches["main"]}
    )
    for head, expected_message in {
        "acme:topic": "already exists for acme:topic.",
        "same": "No commits between",
        "absent": "invalid",
    }.items():
        response = await api.call("POST pulls", {"title": "Again", "head": head, "base": "main"})
        assert (response.status_code, expected_message in response.text) == (422, True)


async def test_pull_list_with_filters_returns_matches(api, pull):
    await api.maintainer.open_pull("stacked", {"new.txt": "new"}, base="topic")
    await api.request_json("PATCH pulls/1", {"state": "closed", "title": "Withdrawn"})
    for query, numbers in {
        "": [2],
        "state=all": [2, 1],
        "state=all&head=acme:topic": [1],
        "head=topic": [2],
        "base=main": [],
    }.items():
        payload = await api.request_json(f"GET pulls?{query}")
        assert [item["number"] for item in payload] == numbers, query


async def test_pull_from_fork_main_keeps_head_after_fork_deletion(api):
    outsider = api.repo.add_user("outsider")
    pull = await outsider.open_pull("main", {"new.txt": "first"}, fork=True)
    await outsider.push("main", {"new.txt": "second"}, fork=True)
    assert [await api.repo.read_file(ref, "new.txt") for ref in ("main", "refs/pull/1/head")] == [
        None,
        b"second",
    ]
    payload = await api.request_json("GET pulls/1")
    assert payload["head"]["repo"]["full_name"] == "outsider/widgets"
    await outsider.delete_fork()
    outsider.delete_account()
    orphan = await api.request_json("GET pulls/1")
    assert orphan["head"]["repo"] is None
    assert orphan["head"]["sha"] == pull.head_sha
    assert orphan["user"]["login"] == "ghost"


async def test_pull_files_for_each_change_type_report_status(api):
    await api.maintainer.push("main", {"retyped": "text\n", "gone.txt": "gone\n"})
    files = {
        "widgets.py": None,
        "a b/café.py": FILES["widgets.py"],
        "gone.txt": None,
        "docs/guide.md": FileWithMode("Guide\n", "100755"),
        "retyped": FileWithMode("gone.txt", "120000"),
        "data.gz": b"\x1f\x8b\x00",
        "vendor": FileWithMode("1" * 40, "160000"),
        'z"\n.patch': b"diff --git a/x b/x\n@@ -1 +1 @@\n\xe9\rno newline",
    }
    await api.maintainer.open_pull("topic", files)
    listed = await api.request_json("GET pulls/1/files")
    assert {
        item["filename"]: (item["status"], item["additions"], item["deletions"]) for item in listed
    } == {
        "a b/café.py": ("renamed", 0, 0),
        "data.gz": ("added", 0, 0),
        "docs/guide.md": ("modified", 0, 0),
        "gone.txt": ("removed", 0, 1),
        "retyped": ("changed", 1, 1),
        "vendor": ("added", 1, 0),
        'z"\n.patch': ("added", 3, 0),
    }
    assert listed[0]["previous_filename"] == "widgets.py"
    for path, status in {"a b/café.py": 422, "data.gz": 422, 'z"\n.patch': 200}.items():
        response = await api.call("POST pulls/1/reviews", build_review({"path": path, "line": 1}))
        assert response.status_code == status


async def test_review_with_one_invalid_position_is_rejected_entirely(api, pull):
    await api.maintainer.push("main", edit_lines(line_18="only on the base\n"))
    for anchor, status in [
        ({"line": 2}, 200),
        ({"line": 8}, 200),
        ({"line": 30, "side": "LEFT"}, 200),
        ({"start_line": 27, "line": 33, "start_side": "RIGHT"}, 200),
        ({"line": 1}, 422),
        ({"line": 9}, 422),
        ({"line": 18}, 422),
        ({"start_line": 8, "line": 27}, 422),
        ({"start_line": 5, "line": 5}, 422),
        ({"path": "docs/guide.md", "line": 1}, 422),
    ]:
        thread_count = len(pull.threads)
        response = await api.call("POST pulls/1/reviews", build_review({"line": 5}, anchor))
        assert response.status_code == status, anchor
        assert len(pull.threads) - thread_count == (2 if status == 200 else 0)


async def test_review_with_commit_id_validates_positions_at_that_commit(api, pull):
    old = pull.head_sha
    await api.maintainer.push("topic", edit_lines(line_18="eighteen\n"), force=True)
    for commit, line, status in [
        (old, 18, 422),
        (old, 5, 200),
        (pull.head_sha, 5, 422),
        (pull.base_sha, 18, 422),
    ]:
        response = await api.call(
            "POST pulls/1/reviews", build_review({"line": line}, commit_id=commit)
        )
        assert response.status_code == status
    assert [comment.line for comment in pull.review_comments] == [None]


async def test_review_of_own_pull_can_only_comment(api):
    await api.maintainer.push("topic", edit_lines(line_5="five\n"))
    payload = await api.request_json(
        "POST pulls", {"title": "Ours", "head": "topic", "base": "main", "draft": True}
    )
    assert payload["draft"]
    for event, status in {"APPROVE": 422, "REQUEST_CHANGES": 422, "COMMENT": 200}.items():
        response = await api.call("POST pulls/1/reviews", build_review(event=event))
        assert response.status_code == status
    [listed] = await api.request_json("GET pulls/1/reviews")
    assert await api.request_json(f"GET pulls/1/reviews/{listed['id']}") == listed


async def test_review_comments_after_push_move_or_become_outdated(api, pull):
    old = pull.head_sha
    await api.request_json(
        "POST pulls/1/reviews", build_review({"start_line": 4, "line": 5}, {"line": 30})
    )
    new = await api.maintainer.push(
        "topic", edit_lines(line_1="\nline 1\n", line_5="five\n", line_30="fixed\n")
    )
    moved, outdated = await api.request_json("GET pulls/1/comments")
    assert moved["start_line"] == 5
    assert moved["line"] == 6
    assert moved["original_line"] == 5
    assert moved["commit_id"] == new
    assert (outdated["line"], outdated["original_line"], outdated["commit_id"]) == (None, 30, old)
    assert moved["diff_hunk"].endswith("-line 5\n+five")


async def test_map_line_after_random_edits_finds_unchanged_lines(api):
    git = api.repo.git
    base = api.repo.branches["main"]
    for seed in range(20):
        choose = random.Random(seed).choices
        new = [
            line
            for old in LINES
            for line in choose([[old], [], [f"new {old}"], [old, f"new {old}"]], [20, 1, 1, 1])[0]
        ]
        head = await api.maintainer.push("topic", {"widgets.py": "".join(new)}, force=True)
        patch = (await git.diff(base, head))["widgets.py"]
        assert [patch.map_line(number) for number in range(1, 41)] == [
            new.index(old) + 1 if old in new else None for old in LINES
        ]


async def test_reply_is_accepted_only_for_first_comment(api, pull):
    [top] = (
        await api.maintainer.review(pull, "Review", comments=[("widgets.py", 5, "Why?")])
    ).comments
    reply = await api.request_json(f"POST pulls/1/comments/{top.id}/replies", {"body": "Because"})
    assert (await api.request_json(f"GET pulls/comments/{reply['id']}"))["in_reply_to_id"] == top.id
    response = await api.call(f"POST pulls/1/comments/{reply['id']}/replies", {"body": "And"})
    assert response.status_code == 422


THREADS_QUERY = """
query($size: Int, $after: String) {
  repository(owner: "acme", name: "widgets") { pullRequest(number: 1) {
  reviewThreads(first: $size, after: $after) {
    pageInfo { hasNextPage endCursor }
    nodes { id isResolved isOutdated path line
      comments(first: 10) { nodes { fullDatabaseId author { login } body createdAt } } }
} } } }
"""
RESOLVE_MUTATION = (
    "mutation($id: ID!) { resolveReviewThread(input: {threadId: $id}) { thread { isResolved } } }"
)


async def fetch_threads(api, **variables):
    return (await post_graphql(api, THREADS_QUERY, **variables))["data"]["repository"][
        "pullRequest"
    ]["reviewThreads"]


async def test_review_threads_with_cursor_are_paginated(api, pull):
    await api.request_json("POST pulls/1/reviews", build_review({"line": 5}, {"line": 30}))
    await api.maintainer.reply(pull.review_comments[0], "Agreed")
    first = await fetch_threads(api, size=1)
    second = await fetch_threads(api, size=1, after=first["pageInfo"]["endCursor"])
    assert [
        (page["nodes"][0]["line"], page["pageInfo"]["hasNextPage"]) for page in (first, second)
    ] == [(5, True), (30, False)]
    authors_and_ids = [
        (item["author"]["login"], item["fullDatabaseId"])
        for item in first["nodes"][0]["comments"]["nodes"]
    ]
    assert authors_and_ids == list(
        zip(
            ["janitor", "maintainer"],
            [str(item.id) for item in pull.threads[0].comments],
            strict=True,
        )
    )
    for size, error_type in {
        None: "MISSING_PAGINATION_BOUNDARIES",
        101: "EXCESSIVE_PAGINATION",
    }.items():
        result = await post_graphql(api, THREADS_QUERY, size=size)
        assert result["errors"][0]["type"] == error_type


async def test_resolve_thread_without_contents_permission_is_forbidden(api, pull):
    await api.request_json("POST pulls/1/reviews", build_review({"line": 5}))
    [thread] = (await fetch_threads(api, size=10))["nodes"]
    result = await post_graphql(
        api, RESOLVE_MUTATION, await api.create_scoped_token(pull_requests="write"), id=thread["id"]
    )
    assert result["errors"][0]["type"] == "FORBIDDEN"
    assert result["data"] == {"resolveReviewThread": None}
    assert not pull.threads[0].resolved
    assert [write.operation for write in api.github.writes] == ["pulls/create-review"]


async def test_resolve_thread_with_permission_resolves_it(api, pull):
    await api.request_json("POST pulls/1/reviews", build_review({"line": 5}))
    [thread] = (await fetch_threads(api, size=10))["nodes"]
    result = await post_graphql(api, RESOLVE_MUTATION, id=thread["id"])
    assert result["data"]["resolveReviewThread"]["thread"]["isResolved"]
    assert [write.operation for write in api.github.writes] == ["pulls/create-review", "graphql"]


async def test_add_reaction_mutation_on_review_adds_reaction(api, pull):
    review = await api.maintainer.review(pull, "/janitor fix")
    mutation = """mutation($id: ID!) {
      addReaction(input: {subjectId: $id, content: EYES}) { clientMutationId }
    }"""
    await post_graphql(api, mutation, id=review.node_id)
    assert review.emoji == ["eyes"]


async def test_mark_ready_mutation_on_draft_clears_draft(api, pull):
    await api.maintainer.set_draft(pull, True)
    mutation = """mutation($id: ID!) {
      markPullRequestReadyForReview(input: {pullRequestId: $id}) { clientMutationId }
    }"""
    await post_graphql(api, mutation, id=pull.node_id)
    assert pull.draft is False


async def test_pull_with_conflict_is_unknown_then_not_mergeable(api, pull):
    await api.maintainer.push("main", edit_lines(line_5="FIVE\n"))
    assert (await api.request_json("GET pulls/1"))["mergeable"] is None
    await api.github.wait_until(lambda: pull.merges_cleanly[pull.base_and_head_shas] is not None)
    assert (await api.request_json("GET pulls/1"))["mergeable_state"] == "dirty"
    with pytest.raises(ApiResponseError, match="405"):
        await api.maintainer.merge(pull)


@pytest.mark.parametrize(("method", "parents"), [("merge", 2), ("squash", 1)])
async def test_merge_creates_commit_for_method(api, pull, method, parents):
    sha = await api.maintainer.merge(pull, method)
    assert len((await api.request_json(f"GET git/commits/{sha}"))["parents"]) == parents
    assert b"five" in await api.repo.read_file("main", "widgets.py")
    assert (await api.request_json("GET pulls/1"))["merged"] is True


@pytest.mark.parametrize("method", ["merge", "squash"])
async def test_merge_with_closing_keyword_closes_issue(api, pull, method):
    fixed = await api.maintainer.open_issue("Broken")
    mentioned = await api.maintainer.open_issue("Related")
    await api.maintainer.edit(pull, "Closes #2. See #3.")
    await api.maintainer.merge(pull, method)
    assert fixed.state == "closed"
    assert mentioned.state == "open"
