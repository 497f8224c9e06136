"""Posts a change to a fork's pull request as a review with suggestions."""

from collections.abc import Sequence

from app.core.proposal import Proposal
from app.domain.changes.diff import Diff
from app.domain.changes.suggestions import CodeSuggestion, convert_to_suggestions
from app.github.errors import GitHubRefusedError
from app.github.writes.outbox import OutboxWriter
from app.github.writes.posts import CreateReview, InlineReviewComment
from app.text.markdown import format_code_block, format_details, join_paragraphs

MAX_SUGGESTIONS = 30
UNANCHORED_WRITE_NAME = "suggestions as a patch"


async def post_suggestions(
    writer: OutboxWriter,
    proposal: Proposal,
    *,
    number: int,
    commit: str,
    change: Diff,
    pull_diff: Diff,
) -> None:
    """Suggest `change` on the lines of `pull_diff`, and post the rest of it as a patch."""

    def build_review(suggestions: Sequence[CodeSuggestion], remaining_diff: Diff) -> CreateReview:
        body = _format_body(proposal, remaining_diff, has_suggestions=bool(suggestions))
        comments = tuple(map(_build_comment, suggestions))
        return CreateReview(number=number, commit=commit, body=body, comments=comments)

    review = build_review(*convert_to_suggestions(change, pull_diff))
    patch_review = build_review((), change)
    if len(review.comments) > MAX_SUGGESTIONS:
        review = patch_review
    if await writer.is_recorded(UNANCHORED_WRITE_NAME):  # A resumed job must not post both.
        await writer.send(UNANCHORED_WRITE_NAME, patch_review)
        return
    try:
        await writer.send("suggestions", review)
    except GitHubRefusedError as error:
        if error.status != 422 or not review.comments:
            raise
        # GitHub's diff can differ from git's, and the error does not identify the rejected line.
        await writer.send(UNANCHORED_WRITE_NAME, patch_review)


def _build_comment(suggestion: CodeSuggestion) -> InlineReviewComment:
    return InlineReviewComment(
        **suggestion.anchor.model_dump(exclude={"exact"}),
        body=format_code_block(suggestion.replacement, "suggestion"),
    )


def _format_body(proposal: Proposal, remaining_diff: Diff, *, has_suggestions: bool) -> str:
    introduction = "This pull request comes from a fork, so the change is offered as "
    if has_suggestions:
        introduction += "suggestions. Apply all of them in one batch."
    else:
        introduction += "a patch."
    parts = [f"**{proposal.title}**", introduction, proposal.body]
    if remaining_diff:  # This comes last, because GitHub's length limit truncates the end.
        patch = format_code_block(remaining_diff.text, "diff")
        parts.append(format_details("What could not be suggested, for git apply", patch))
    return join_paragraphs(*parts)
