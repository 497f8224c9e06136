"""Writes that create or update comments, reviews, labels and pull requests."""

from typing import ClassVar

from app.core.bot import LabelDefinition
from app.core.requests import CommandLocation
from app.github.errors import GitHubRefusedError
from app.github.writes.base import (
    BodyText,
    GitHubWrite,
    IdempotentWrite,
    TitleText,
    WriteContext,
    WriteModel,
    WriteResult,
)
from app.text.description_notice import set_notice

ADD_EYES_REACTION_MUTATION = (
    "mutation($id: ID!) { "
    "addReaction(input: {subjectId: $id, content: EYES}) { clientMutationId } }"
)
MARK_READY_MUTATION = (
    "mutation($id: ID!) { "
    "markPullRequestReadyForReview(input: {pullRequestId: $id}) { clientMutationId } }"
)
MARK_DRAFT_MUTATION = (
    "mutation($id: ID!) { "
    "convertPullRequestToDraft(input: {pullRequestId: $id}) { clientMutationId } }"
)


class AddEyesReaction(IdempotentWrite):
    """Adds 👀 to the post that contains a command."""

    KIND: ClassVar[str] = "Eyes"

    is_rate_limited: ClassVar[bool] = False  # One per command, and a user is waiting for it.

    number: int
    post: CommandLocation

    async def send(self, context: WriteContext) -> WriteResult:
        if self.post.kind == "review":  # The REST API has no reactions for a review's body.
            await context.github.write_client.query(
                ADD_EYES_REACTION_MUTATION, id=self.post.node_id
            )
            return WriteResult()
        target = {
            "body": f"/issues/{self.number}",
            "comment": f"/issues/comments/{self.post.id}",
            "review_comment": f"/pulls/comments/{self.post.id}",
        }[self.post.kind]
        return await context.post(f"{target}/reactions", content="eyes")


class CreateComment(GitHubWrite):
    KIND: ClassVar[str] = "Comment"

    has_marker: ClassVar[bool] = True

    number: int
    body: BodyText

    async def send(self, context: WriteContext) -> WriteResult:
        return await context.post(
            f"/issues/{self.number}/comments", body=context.append_marker(self.body)
        )

    async def find_previous_result(self, context: WriteContext) -> WriteResult | None:
        comments = await context.github.list_comments(self.number, since=context.not_before)
        return context.find_marked_post(comments)


class UpdateComment(IdempotentWrite):
    KIND: ClassVar[str] = "CommentEdit"

    id: int
    body: BodyText
    markers: str = ""  # Separate, because the sanitizer escapes markers in `body`.

    async def send(self, context: WriteContext) -> WriteResult:
        body = f"{self.body}\n\n{self.markers}" if self.markers else self.body
        return await context.patch(f"/issues/comments/{self.id}", body=body)


class ReplyToThread(GitHubWrite):
    KIND: ClassVar[str] = "ThreadReply"

    has_marker: ClassVar[bool] = True

    number: int
    thread: int  # The ID of the thread's first comment.
    body: BodyText

    async def send(self, context: WriteContext) -> WriteResult:
        path = f"/pulls/{self.number}/comments/{self.thread}/replies"
        return await context.post(path, body=context.append_marker(self.body))

    async def find_previous_result(self, context: WriteContext) -> WriteResult | None:
        comments = await context.github.list_review_comments(self.number, since=context.not_before)
        return context.find_marked_post(comments)


class InlineReviewComment(WriteModel):
    path: str
    line: int
    start_line: int | None = None
    body: BodyText

    def to_payload(self) -> dict[str, object]:
        start = {"start_line": self.start_line, "start_side": "RIGHT"} if self.start_line else {}
        return {"path": self.path, "line": self.line, "side": "RIGHT", "body": self.body, **start}


class CreateReview(GitHubWrite):
    """Posts a `COMMENT` review. Janitor blocks merges through its check run, and never approves."""

    KIND: ClassVar[str] = "Review"

    has_marker: ClassVar[bool] = True

    number: int
    commit: str
    body: BodyText
    comments: tuple[InlineReviewComment, ...] = ()

    async def send(self, context: WriteContext) -> WriteResult:
        return await context.post(
            f"/pulls/{self.number}/reviews",
            commit_id=self.commit,
            event="COMMENT",
            body=context.append_marker(self.body),
            comments=[comment.to_payload() for comment in self.comments],
        )

    async def find_previous_result(self, context: WriteContext) -> WriteResult | None:
        return context.find_marked_post(await context.github.list_reviews(self.number))


class _PullDescription(WriteModel):
    title: TitleText
    body: BodyText
    notice: BodyText = ""
    closes: int | None = None  # Separate, because the sanitizer escapes closing keywords in `body`.

    @property
    def description(self) -> str:
        body = f"{self.body}\n\nCloses #{self.closes}" if self.closes else self.body
        return set_notice(body, self.notice) if self.notice else body


class CreatePull(_PullDescription, GitHubWrite):
    KIND: ClassVar[str] = "PullRequest"

    opened_subject_kind = "pull"
    has_marker: ClassVar[bool] = True

    head: str
    base: str
    draft: bool

    async def send(self, context: WriteContext) -> WriteResult:
        body = context.append_marker(self.description)
        return await context.post(
            "/pulls", head=self.head, base=self.base, title=self.title, body=body, draft=self.draft
        )

    async def find_previous_result(self, context: WriteContext) -> WriteResult | None:
        return context.find_marked_post(await context.github.list_pulls_from_branch(self.head))


class UpdatePull(_PullDescription, IdempotentWrite):
    KIND: ClassVar[str] = "PullEdit"

    number: int

    async def send(self, context: WriteContext) -> WriteResult:
        return await context.patch(f"/pulls/{self.number}", title=self.title, body=self.description)


class UpdatePullNotice(IdempotentWrite):
    """Replaces the notice in a description, and keeps the rest, which users may have edited."""

    KIND: ClassVar[str] = "PullNotice"

    number: int
    notice: BodyText

    @property
    def lock_name(self) -> str:
        return f"description #{self.number}"

    async def send(self, context: WriteContext) -> WriteResult:
        pull = await context.github.fetch_pull(self.number)
        return await context.patch(f"/pulls/{self.number}", body=set_notice(pull.body, self.notice))


class SetDraftState(IdempotentWrite):
    KIND: ClassVar[str] = "DraftState"

    node_id: str
    draft: bool

    async def send(self, context: WriteContext) -> WriteResult:
        mutation = MARK_DRAFT_MUTATION if self.draft else MARK_READY_MUTATION
        await context.github.write_client.query(mutation, id=self.node_id)
        return WriteResult()


class CreateLabel(IdempotentWrite):
    KIND: ClassVar[str] = "NewLabel"

    label: LabelDefinition

    async def send(self, context: WriteContext) -> WriteResult:
        label = self.label
        try:
            return await context.post(
                "/labels", name=label.name, color=label.color, description=label.description
            )
        except GitHubRefusedError as error:
            if "already_exists" in error.cause:
                return WriteResult()
            raise
