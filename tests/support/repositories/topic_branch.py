"""A topic branch in a real repository, with the review's view of it and no service."""

from app.core.proposal import StartPoint
from app.domain.records.pulls.review import CompletedReview, PullRevision
from bots.review.analysis.scope import ReviewScope
from bots.shared.review_settings import ReviewSettings
from tests.support.repositories.git import LocalRepo


class TopicBranch:
    def __init__(self, directory, base_files):
        self.directory = directory
        self.repo = LocalRepo.create(directory / "origin", base_files)
        self.repo.switch("topic", "main")

    def force_push(self, files):
        self.repo.git("reset", "--hard", "main")
        self.repo.commit(files)

    def push_to_base(self, files):
        self.repo.switch("main")
        self.repo.commit(files)
        self.repo.switch("topic")

    async def load_scope(self, **settings):
        git = await self.repo.open_or_create_job_repository(self.directory)
        base = self.repo.git("rev-parse", "main")
        merge_base = self.repo.git("merge-base", "main", "topic")
        start = StartPoint(
            commit=self.repo.head,
            target_commit=base,
            branch="topic",
            merge_base=merge_base,
            base_commit=base,
        )
        return git, start, await ReviewScope.from_start(git, start, ReviewSettings(**settings))

    async def review_since(self, earlier_review, **settings):
        """Return the diff that is shown after `earlier_review`, and the new `CompletedReview`."""
        git, start, scope = await self.load_scope(**settings)
        shown = (
            await scope.get_diff_since(git, start, earlier_review)
            if earlier_review
            else scope.reviewable_diff
        )
        last_review = CompletedReview(
            revision=PullRevision(head=start.commit, base="main", description=""),
            merge_base=start.merge_base,
            files=scope.fingerprints,
            skipped_files=scope.excluded_paths,
            rounds=1,
            examined_head=start.commit,
            content=await scope.build_reviewed_content(git, start, commit_count=1),
        )
        return shown, last_review

    async def commit_and_review(self, files, **settings):
        self.repo.commit(files)
        _, last_review = await self.review_since(None, **settings)
        return last_review

    async def get_new_diff(self, last_review):
        shown, _ = await self.review_since(last_review)
        return shown
