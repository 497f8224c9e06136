"""A write that edits parts of a pull request's description."""

from typing import ClassVar

from app.github.writes.base import BodyText, IdempotentWrite, WriteContext, WriteModel, WriteResult


class TextReplacement(WriteModel):
    old: str  # With LF line endings.
    new: BodyText

    def apply_to(self, body: str) -> str:
        """Replace the first `old` in `body`, unless an earlier attempt has done so."""
        if self.old in self.new and self.new in body:
            return body
        return body.replace(self.old, self.new, 1)


class ReplaceInPullBody(IdempotentWrite):
    """Keeps the rest of the description, and any passage that a user has edited since."""

    KIND: ClassVar[str] = "PullBodyReplacement"

    number: int
    replacements: tuple[TextReplacement, ...]

    @property
    def lock_name(self) -> str:
        return f"description #{self.number}"

    async def send(self, context: WriteContext) -> WriteResult:
        pull = await context.github.fetch_pull(self.number)
        body = pull.body.replace("\r\n", "\n")
        for replacement in self.replacements:
            body = replacement.apply_to(body)
        return await context.patch(f"/pulls/{self.number}", body=body)
