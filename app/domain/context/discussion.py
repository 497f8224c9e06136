"""The discussion around a job's issue or pull request, as it was at the job's trigger."""

from collections.abc import Callable, Iterator
from datetime import datetime
from typing import Literal, Self

from app.core.model import Model
from app.core.requests import SubjectKind

DISCUSSION_CHECKPOINT = "discussion"

# A person whose write access is not confirmed is an outsider.
AuthorRole = Literal["writer", "outsider", "bot", "janitor"]
PostKind = Literal["body", "comment", "review", "review_comment"]


class DiscussionPost(Model):
    kind: PostKind
    id: int  # The REST API's ID. Each `kind` has its own series.
    author: str
    role: AuthorRole
    created_at: datetime
    text: str  # Without hidden comments.
    cut_character_count: int = 0  # How much of the end of `text` is missing.
    # For a review: GitHub's state in lower case, or "superseded" if its author has since approved,
    # or requested other changes.
    review_state: str = ""
    is_trigger: bool = False

    def truncate(self, max_characters: int) -> Self:
        excess_count = len(self.text) - max_characters
        if excess_count <= 0:
            return self
        return self.replace(
            text=self.text[:max_characters],
            cut_character_count=self.cut_character_count + excess_count,
        )


class DiscussionThread(Model):
    id: int  # The ID of its first comment.
    path: str
    line: int | None  # None if the line has changed since.
    is_resolved: bool
    posts: tuple[DiscussionPost, ...]

    @property
    def has_trigger(self) -> bool:
        return any(post.is_trigger for post in self.posts)


class LinkedIssue(Model):
    """An issue or pull request that the subject's description or discussion refers to."""

    reference: str  # "#12", or "owner/name#12" in another repository.
    kind: SubjectKind
    state: Literal["open", "closed", "merged"]
    is_claimed: bool  # The subject is a pull request that says that it closes this issue.
    posts: tuple[DiscussionPost, ...]  # The description, which starts with the title, comes first.


class FailedCheck(Model):
    name: str
    failed_steps: tuple[str, ...] = ()
    output: str = ""  # The errors in its log, or else its summary.


class Discussion(Model):
    number: int
    kind: SubjectKind
    author: str = ""  # Empty if GitHub did not return the subject.
    author_role: AuthorRole = "outsider"
    posts: tuple[DiscussionPost, ...] = ()  # Comments and reviews, oldest first.
    threads: tuple[DiscussionThread, ...] = ()
    linked_issues: tuple[LinkedIssue, ...] = ()
    failed_checks: tuple[FailedCheck, ...] = ()
    omissions: tuple[str, ...] = ()  # One sentence for each part that was cut or is unreadable.

    @property
    def is_available(self) -> bool:
        """If it is not, it is not stored either, so that a retry reads it again."""
        return bool(self.author)

    @property
    def closing_issues(self) -> list[LinkedIssue]:
        return [issue for issue in self.linked_issues if issue.is_claimed]

    @property
    def has_outsider_text(self) -> bool:
        """A bot's text counts, because it may repeat an outsider's."""
        return any(post.role in ("outsider", "bot") for post in self.iter_posts())

    def find_thread(self, thread_id: int) -> DiscussionThread | None:
        return next((thread for thread in self.threads if thread.id == thread_id), None)

    def iter_posts(self) -> Iterator[DiscussionPost]:
        yield from self.posts
        for thread in self.threads:
            yield from thread.posts
        for issue in self.linked_issues:
            yield from issue.posts

    def map_posts(self, convert: Callable[[DiscussionPost], DiscussionPost | None]) -> Self:
        """Replace each post with its result from `convert`. None removes the post."""

        def convert_all(posts: tuple[DiscussionPost, ...]) -> tuple[DiscussionPost, ...]:
            return tuple(filter(None, map(convert, posts)))

        threads = [thread.replace(posts=convert_all(thread.posts)) for thread in self.threads]
        return self.replace(
            posts=convert_all(self.posts),
            threads=tuple(thread for thread in threads if thread.posts),
            linked_issues=tuple(
                issue.replace(posts=convert_all(issue.posts)) for issue in self.linked_issues
            ),
        )
