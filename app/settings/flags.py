"""Formats a command's options as flags, for both comments and the command line."""

from app.core.bot import Command
from app.settings.validation import list_choices, unwrap_annotation


def format_flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def get_flag_types(command: Command) -> dict[str, type]:
    return {
        name: unwrap_annotation(field.annotation)
        for name, field in command.options.model_fields.items()
    }


def format_synopsis(command: Command) -> str:
    parts = [command.name]
    if command.text:
        parts.append(command.text.upper() if command.text_required else f"[{command.text}]")
    for name, value_type in get_flag_types(command).items():
        if value_type is bool:
            parts.append(f"[{format_flag(name)}]")
        else:
            parts.append(f"[{format_flag(name)} {format_metavar(value_type, 'VALUE')}]")
    return " ".join(parts)


def format_metavar(value_type: type, text_metavar: str) -> str:
    """Return the placeholder for a flag's value: its choices, "N", or `text_metavar`."""
    if choices := list_choices(value_type):
        return "|".join(choices)
    return "N" if value_type in (int, float) else text_metavar
