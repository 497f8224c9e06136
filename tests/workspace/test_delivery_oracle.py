import pytest

from tests.support.oracles.delivery_oracle import find_delivery_errors
from tests.support.repositories.git import LocalRepo

EDITS = {"a.txt": "2\n", "b.txt": "1\n"}


@pytest.mark.parametrize(
    ("delivered", "expected_line"),
    [
        ({"a.txt": "2\n"}, "D\tb.txt"),
        (EDITS | {"c.txt": "1\n"}, "A\tc.txt"),
        (EDITS | {"a.txt": "3\n"}, "M\ta.txt"),
    ],
)
def test_oracle_reports_delivery_that_differs(tmp_path, delivered, expected_line):
    repository = LocalRepo.create(tmp_path, {"a.txt": "1\n"})
    start = repository.head
    head = repository.commit(delivered)

    [error] = find_delivery_errors(
        tmp_path / ".git", start=start, edits=EDITS, base=start, head=head
    )

    assert error.endswith(expected_line)


def test_oracle_reports_restored_commit(tmp_path):
    repository = LocalRepo.create(tmp_path, {"a.txt": "1\n"})
    base = repository.head
    removed = repository.commit({})
    head = repository.commit(EDITS)

    commits = {"start": removed, "base": base, "head": head}
    [error] = find_delivery_errors(
        tmp_path / ".git", edits=EDITS, removed_commits=[removed], **commits
    )

    assert removed in error
