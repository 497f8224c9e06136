"""Finds bugs, and files those that the service has reproduced."""

from app.core.bot import Bot
from bots.shared.scan_commands import create_scan_command
from bots.shared.scan_settings import ScanSettings

BOT = Bot(
    key="bugs",
    title="Bug Detective",
    hint="bug scan",
    illustration="pinboard",
    settings=ScanSettings,
    commands=(
        create_scan_command(
            "bugs",
            "Looks for bugs, and files the new ones that it can reproduce.",
            "bots.scan.bugs.run:scan_bugs",
        ),
    ),
)
