"""Posts and edits the comment that says why a pull request is not merged yet."""

from contextlib import suppress

from app.domain.records.pulls.merge import MergeState
from app.github.errors import GitHubRefusedError
from app.github.writes.posts import CreateComment, UpdateComment
from app.jobs.context.request_context import RequestContext
from app.jobs.execution.invocation import REPLY_WRITE_NAME
from bots.shared.labels import create_missing_labels


class MergeComment:
    def __init__(self, context: RequestContext) -> None:
        self._context = context

    async def finalize(self, state: MergeState, final_message: str) -> MergeState:
        """Show `final_message`. The returned state starts a new comment."""
        if state.command or state.comment_id:
            await self.upsert(state, final_message)
        return state.replace(comment_id=0, shown_text="")

    async def upsert(self, state: MergeState, body: str) -> MergeState:
        if body == state.shown_text:
            return state
        if state.command:
            # The comment is the command's reply, so a command resumed after a crash gets only one.
            scope = state.command.key
        else:
            scope = f"merge #{state.number}/{self._context.writer.scope}"
        writer = self._context.writer.with_scope(scope)
        comment_id = state.comment_id
        with suppress(GitHubRefusedError):  # The comment may be deleted, or the thread locked.
            if comment_id:
                await writer.send("edit", UpdateComment(id=comment_id, body=body), revise=True)
            else:
                result = await writer.send(
                    REPLY_WRITE_NAME, CreateComment(number=state.number, body=body)
                )
                comment_id = result.id
                await create_missing_labels(writer, self._context.bot.labels)
        return state.replace(comment_id=comment_id, shown_text=body)
