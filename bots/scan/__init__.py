"""The scans for bugs, features and removals, and the pipeline that they share."""

from app.core.bot import Bot, Command, Deferred

BOT = Bot(
    key="scan",
    title="Records Office",
    hint="scans",
    commands=(
        Command(
            name="copy-issue",
            summary="Updates the issue cache.",
            hidden=True,
            subscribes_to=frozenset({"issue"}),
            handler=Deferred("bots.scan.handlers:update_issue_cache"),
        ),
    ),
)
