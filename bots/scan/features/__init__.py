"""Finds what the software's users are missing, and files it as issues."""

from app.core.bot import Bot
from bots.shared.scan_commands import create_scan_command
from bots.shared.scan_settings import ScanSettings

BOT = Bot(
    key="features",
    title="Feature Detective",
    hint="feature scan",
    illustration="blueprint",
    settings=ScanSettings,
    commands=(
        create_scan_command(
            "features",
            "Looks for missing features, and files issues for the new ones.",
            "bots.scan.features.run:scan_features",
        ),
    ),
)
