import pytest

from app.domain.branch_names import choose_branch_name, is_own_branch, is_release_branch
from tests.support.repositories.git import LocalRepo


@pytest.mark.parametrize(
    ("preferred", "existing_branches", "expected"),
    [
        ("janitor/x", ["janitor/y", "janitor/xy", "janitors"], "janitor/x"),
        ("janitor/x", ["janitor"], "janitor-2/x"),
        ("janitor/x", ["janitor", "janitor-2", "janitor-3/x"], "janitor-3/x-2"),
        ("janitor/x", ["janitor/x"], "janitor/x-2"),
        ("janitor/x", ["janitor/x/y", "janitor/x-2/y/z"], "janitor/x-3"),
        ("janitor/x/y", ["janitor/x"], "janitor/x-y"),
    ],
)
def test_choose_branch_name_returns_name_that_git_creates(
    tmp_path, preferred, existing_branches, expected
):
    repository = LocalRepo.create(tmp_path, {})
    for branch in existing_branches:
        repository.git("branch", branch)

    name = choose_branch_name(preferred, existing_branches)

    repository.git("branch", name)
    assert name == expected
    assert is_own_branch(name)


@pytest.mark.parametrize(
    "branch", ["janitor", "janitor-2", "janitors/x", "janitor-docs/x", "my/janitor/x"]
)
def test_is_own_branch_rejects_similar_name(branch):
    assert not is_own_branch(branch)


@pytest.mark.parametrize(
    ("branch", "expected"),
    [
        ("janitor/release-v1", True),
        ("janitor-2/release-v1", True),
        ("janitor/fix", False),
        ("my/release-v1", False),
    ],
)
def test_is_release_branch_recognises_every_prefix(branch, expected):
    assert is_release_branch(branch) == expected
