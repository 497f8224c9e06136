import pytest

from app.github.errors import GitHubRefusedError
from app.github.reads.threads import list_review_threads


async def test_list_review_threads_of_missing_pull_is_refused(api):
    with pytest.raises(GitHubRefusedError, match="review threads of #7"):
        await list_review_threads(api, 7)
