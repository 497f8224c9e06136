"""Declares the scan commands."""

from app.core.bot import Command, Deferred


def create_scan_command(kind: str, summary: str, run: str) -> Command:
    """Each scan command belongs to its own bot, and uses that bot's agent and shadow mode."""
    return Command(
        name=f"scan {kind}",
        summary=summary,
        text="focus",
        subscribes_to=frozenset({"push"}),
        is_scan=True,
        handler=Deferred("bots.scan.handlers:handle_scan_request"),
        run=Deferred(run),
    )


SCAN_REMOVALS_COMMAND = create_scan_command(
    "removals",
    "Looks for code that costs more than it is worth, and files issues to remove it.",
    "bots.scan.removals:scan_removals",
)
