"""The dashboard's assistant: answers the operator's questions, and files their reports."""

from app.core.bot import Bot, Command, Deferred
from app.domain.records.issue_report import FILE_REPORT_COMMAND

BOT = Bot(
    key="sergeant",
    title="Desk Sergeant",
    hint="assistant",
    effort="medium",
    commands=(
        Command(
            name="sergeant",
            summary="Answers a question about the repository's state, from stored records.",
            hidden=True,
            mounts_repository=False,
            run=Deferred("bots.assistant.run:answer_operator_question"),
        ),
        Command(
            name=FILE_REPORT_COMMAND,
            summary="Opens an issue for the operator.",
            hidden=True,
            handler=Deferred("bots.assistant.issue_reports:file_report"),
        ),
    ),
)
