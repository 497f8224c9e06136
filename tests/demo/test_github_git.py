"""Files, git data and git over HTTP."""

import random
from base64 import b64decode, b64encode

import pytest

from app.demo.github import FileWithMode, SimulatedProtection
from tests.support.github_client import edit_lines


@pytest.fixture
async def push(api, tmp_path):
    """A function that commits a file in a real clone and pushes it."""
    assert (await api.run_git(tmp_path, "clone", api.repo.clone_url, ".")).returncode == 0

    async def push(ref, path="new.txt", content=b"new\n", token=None):
        (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / path).write_bytes(content)
        await api.run_git(tmp_path, "add", ".")
        await api.run_git(tmp_path, "commit", "--allow-empty", "-m", "Add a file")
        return await api.run_git(tmp_path, "push", "origin", f"HEAD:{ref}", token=token)

    return push


async def create_api_commit(api, *changes, **details):
    head = api.repo.branches["main"]
    base = (await api.request_json(f"GET git/commits/{head}"))["tree"]["sha"]
    tree = await api.request_json("POST git/trees", {"base_tree": base, "tree": changes})
    return await api.request_json(
        "POST git/commits", {"message": "Change", "tree": tree["sha"], "parents": [head], **details}
    )


async def test_contents_for_each_file_type_matches_github(api):
    files = {
        "a b/café #1.py": b"\xff\x00",
        "big": b"x" * 2**21,
        "link": FileWithMode("docs/guide.md", "120000"),
    }
    await api.maintainer.push("feat/機能", files)
    payload = await api.request_json("GET contents/a b/café %231.py?ref=feat/機能")
    assert b64decode(payload["content"]) == b"\xff\x00"
    payload = await api.request_json("GET contents/link?ref=feat/機能")
    assert b64decode(payload["content"]) == b"Guide\n"
    assert (await api.request_json("GET contents/big?ref=feat/機能"))["encoding"] == "none"


async def test_contents_of_directory_lists_entries(api):
    payload = await api.request_json("GET contents")
    assert [(item["path"], item["type"]) for item in payload] == [
        ("docs", "dir"),
        ("widgets.py", "file"),
    ]


async def test_contents_with_raw_media_type_returns_text(api):
    response = await api.call(
        "GET contents/docs/guide.md", headers={"Accept": "application/vnd.github.raw+json"}
    )
    assert response.text == "Guide\n"


async def test_contents_of_missing_path_is_not_found(api):
    await api.maintainer.push("feat/機能", {"widgets.py": None})
    for missing in ("widgets.py?ref=feat/機能", "widgets.py/below", "widgets.py?ref=absent"):
        assert (await api.call(f"GET contents/{missing}")).status_code == 404


async def test_empty_repository_rejects_reads(api):
    api.repo = await api.github.create_repository("acme/empty")
    response = await api.call("GET contents/README.md")
    assert response.json()["message"] == "This repository is empty."
    assert (await api.call("GET git/ref/heads/main")).status_code == 409


async def test_empty_repository_uses_first_branch_as_default(api):
    api.repo = await api.github.create_repository("acme/empty")
    await api.repo.add_user("maintainer").push("first", {"README.md": "Hello"})
    assert await api.repo.read_file("first", "README.md") == b"Hello"
    assert (await api.request_json("GET "))["default_branch"] == "first"


async def test_repository_from_directory_keeps_file_modes(api, tmp_path):
    (tmp_path / "run").write_text("true")
    (tmp_path / "run").chmod(0o755)
    (tmp_path / "link").symlink_to("run")
    api.repo = await api.github.create_repository("acme/copied", tmp_path)
    tree = await api.request_json("GET git/trees/main?recursive=1")
    assert {item["path"]: item["mode"] for item in tree["tree"]} == {
        "link": "120000",
        "run": "100755",
    }


@pytest.mark.parametrize("branch", ["#12-fix", "feat(x)-y", "a,b", "feat/機能"])
async def test_push_to_head_branch_updates_pull(api, push, branch):
    assert (await push(f"refs/heads/{branch}")).returncode == 0
    opened = await api.request_json("POST pulls", {"title": "Add", "head": branch, "base": "main"})
    assert (await push(f"refs/heads/{branch}", "more.txt")).returncode == 0
    [pull] = api.repo.pulls
    ref = await api.request_json(f"GET git/ref/heads/{branch.replace('#', '%23')}")
    assert opened["head"]["sha"] != pull.head_sha == ref["object"]["sha"]
    assert await api.repo.read_file("refs/pull/1/head", "more.txt") == b"new\n"
    assert [write.operation for write in api.github.writes] == [
        "git:push",
        "pulls/create",
        "git:push",
    ]


async def test_push_over_post_buffer_size_succeeds(api, push):
    content = random.Random(1).randbytes(1_200_000)
    assert (await push("refs/heads/big", content=content)).returncode == 0
    assert await api.repo.read_file("big", "new.txt") == content


async def test_fetch_with_gzipped_request_succeeds(api, tmp_path):
    for number in range(25):
        await api.maintainer.push(f"branch-{number}", {"number": str(number)})
    await api.run_git(tmp_path, "clone", "--bare", api.repo.clone_url, ".")
    assert (await api.run_git(tmp_path, "show", "branch-24:number")).stdout == "24"


async def test_git_push_with_read_token_is_forbidden(api, push):
    result = await push("refs/heads/topic", token=await api.create_scoped_token(contents="read"))
    assert "403" in result.stderr


@pytest.mark.usefixtures("push")
async def test_git_fetch_without_contents_permission_is_forbidden(api, tmp_path):
    result = await api.run_git(
        tmp_path, "fetch", token=await api.create_scoped_token(issues="read")
    )
    assert "403" in result.stderr


@pytest.mark.usefixtures("push")
async def test_git_fetch_with_other_installation_token_is_not_found(api, tmp_path):
    await api.github.create_repository("other/gadgets")
    result = await api.run_git(tmp_path, "fetch", token=api.github.create_token("other"))
    assert "Repository not found" in result.stderr


async def test_git_fetch_without_token_is_unauthorized(api):
    response = await api.client.get(f"{api.repo.clone_url}/info/refs?service=git-upload-pack")
    assert response.status_code == 401


@pytest.mark.usefixtures("push")
async def test_git_fetch_with_expired_token_is_unauthorized(api, tmp_path):
    api.github.expire_tokens()
    assert (await api.run_git(tmp_path, "fetch")).returncode != 0
    assert api.github.exchanges[-1].status == 401


async def test_push_after_rename_follows_redirect(api, push):
    await api.repo.rename("sprockets")
    assert "redirecting to" in (await push("refs/heads/topic")).stderr
    assert "topic" in api.repo.branches


@pytest.mark.parametrize(
    ("rule", "ref", "path", "expected_message"),
    [
        (
            None,
            "refs/heads/topic",
            ".github/workflows/ci.yml",
            "`.github/workflows/ci.yml` without `workflows` permission",
        ),
        (
            "required_signatures",
            "refs/heads/topic",
            "new.txt",
            "Commits must have verified signatures.",
        ),
        (
            "pull_request",
            "refs/heads/main",
            "new.txt",
            "GH013: Repository rule violations found for refs/heads/main",
        ),
        (
            SimulatedProtection(approvals=1),
            "refs/heads/main",
            "new.txt",
            "(protected branch hook declined)",
        ),
        (None, "refs/pull/1/head", "new.txt", "deny updating a hidden ref"),
    ],
)
async def test_push_violating_rule_gets_github_message(
    api, push, rule, ref, path, expected_message
):
    if isinstance(rule, SimulatedProtection):
        api.repo.protections["main"] = rule
    elif rule:
        api.repo.add_rule(rule)
    old_refs = api.repo.git.refs
    result = await push(ref, path)
    assert result.returncode == 1
    assert expected_message in result.stderr
    assert (api.repo.git.refs, api.github.writes) == (old_refs, [])


async def test_push_with_workflow_already_on_base_succeeds(api, push, tmp_path):
    await api.maintainer.push("main", {".github/workflows/ci.yml": "on: push"})
    await api.run_git(tmp_path, "pull")
    assert (await push("refs/heads/topic")).returncode == 0


async def test_api_commit_is_signed_only_without_author(api):
    api.repo.add_rule("required_signatures")
    blob = await api.request_json(
        "POST git/blobs", {"content": b64encode(b"\xff").decode(), "encoding": "base64"}
    )
    changes = [
        {"path": "bin/run", "mode": "100755", "type": "blob", "sha": blob["sha"]},
        {"path": "widgets.py", "mode": "100644", "type": "blob", "sha": None},
    ]
    unsigned = await create_api_commit(
        api, *changes, author={"name": "Janitor", "email": "app@example.com"}
    )
    signed = await create_api_commit(api, *changes)
    assert [commit["verification"]["verified"] for commit in (unsigned, signed)] == [False, True]
    response = await api.call("POST git/refs", {"ref": "refs/heads/topic", "sha": unsigned["sha"]})
    assert response.status_code == 422
    await api.request_json("POST git/refs", {"ref": "refs/heads/topic", "sha": signed["sha"]})
    assert (await api.repo.git.find_entry(signed["sha"], "bin/run")).mode == "100755"
    assert await api.repo.read_file("topic", "widgets.py") is None
    assert b64decode((await api.request_json(f"GET git/blobs/{blob['sha']}"))["content"]) == b"\xff"


async def test_ref_update_without_force_requires_fast_forward(api):
    await api.maintainer.push("topic", edit_lines(line_1="one\n"))
    sha = (await create_api_commit(api, {"path": "new.txt", "mode": "100644", "content": "new"}))[
        "sha"
    ]
    response = await api.call("POST git/refs", {"ref": "refs/heads/topic", "sha": sha})
    assert response.status_code == 422
    response = await api.call("PATCH git/refs/heads/topic", {"sha": sha})
    assert response.json()["message"] == "Update is not a fast forward"
    await api.request_json("PATCH git/refs/heads/topic", {"sha": sha, "force": True})
    assert api.repo.branches["topic"] == sha


async def test_ref_deletion_removes_branch(api):
    await api.maintainer.push("topic", edit_lines(line_1="one\n"))
    await api.request_json("DELETE git/refs/heads/topic")
    assert list(api.repo.branches) == ["main"]


async def test_ref_update_changing_workflow_returns_403(api):
    commit = await create_api_commit(
        api, {"path": ".github/workflows/ci.yml", "mode": "100644", "content": "on: push"}
    )
    assert (await api.call("PATCH git/refs/heads/main", {"sha": commit["sha"]})).status_code == 403


async def test_branch_rule_endpoints_without_rules_report_none(api):
    assert await api.request_json("GET rules/branches/main") == []
    response = await api.call("GET branches/main/protection")
    assert response.json()["message"] == "Branch not protected"


async def test_branch_rule_endpoints_report_configured_rules(api):
    api.repo.add_rule("required_signatures", "janitor/*")
    api.repo.protections["main"] = SimulatedProtection(checks=("test",), approvals=1)
    payload = await api.request_json("GET rules/branches/janitor/new")
    assert [rule["type"] for rule in payload] == ["required_signatures"]
    payload = await api.request_json("GET branches/main/protection")
    assert payload["required_status_checks"]["contexts"] == ["test"]


async def test_branch_rule_endpoints_on_free_plan_require_upgrade(api):
    api.repo.free_plan = True
    for path in ("rules/branches/main", "branches/main/protection"):
        assert "Upgrade to GitHub Pro" in (await api.call(f"GET {path}")).json()["message"]
