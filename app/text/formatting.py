"""Formats numbers, durations and lists for display."""

from collections.abc import Iterable, Sequence

from app.text.markdown import format_code


def format_count(number: int, noun: str, plural: str | None = None) -> str:
    """Return `number` followed by `noun` in the matching form, such as "3 files"."""
    if number != 1:
        noun = plural or f"{noun}s"
    return f"{number:,} {noun}"


def format_duration(seconds: float) -> str:
    minutes, seconds = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    if hours:
        return f"{hours} h {minutes} min"
    if minutes:
        return f"{minutes} min {seconds} s"
    return f"{seconds} s"


def collapse_whitespace(text: str) -> str:
    return " ".join(text.split())


def format_list(names: Sequence[str], max_items: int = 5) -> str:
    """Join the first `max_items` of `names`, and count the rest."""
    text = ", ".join(names[:max_items])
    return f"{text} and {len(names) - max_items:,} more" if len(names) > max_items else text


def format_code_list(names: Iterable[str], max_items: int = 5) -> str:
    """Like `format_list`, with each name in a code span."""
    return format_list([format_code(name) for name in names], max_items)


def format_compact_number(number: float, units: Sequence[str] = ("", "k", "M", "B")) -> str:
    """Format `number` with three significant digits, such as "1.25M"."""
    for unit in units[:-1]:
        if number < 999.5:
            return f"{number:.3g}{unit}"
        number /= 1000
    return f"{number:.3g}{units[-1]}" if number < 999.5 else f"{number:,.0f}{units[-1]}"


def format_bytes(byte_count: int) -> str:
    return format_compact_number(byte_count, (" B", " kB", " MB", " GB", " TB"))
