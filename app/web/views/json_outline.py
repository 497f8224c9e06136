"""Flattens arbitrary JSON, such as an agent's answer, into labelled lines of text."""

from collections.abc import Iterator

from pydantic import JsonValue

from app.core.model import Model


class OutlineLine(Model):
    label: str
    texts: list[str]  # One text for each item of a JSON array.


def build_outline(value: JsonValue, max_characters: int) -> list[OutlineLine]:
    """Omit empty values, and truncate with an ellipsis after `max_characters`."""
    lines: list[OutlineLine] = []
    remaining = max_characters
    for label, texts in _iter_leaves(value, ""):
        included_texts = []
        for text in texts:
            if len(text) <= remaining:
                included_texts.append(text)
            else:
                included_texts.append(text[: max(remaining, 0)] + " …")
            remaining -= len(text) + len(label)
            if remaining < 0:
                return [*lines, OutlineLine(label=label, texts=included_texts)]
        lines.append(OutlineLine(label=label, texts=included_texts))
    return lines


def _iter_leaves(value: JsonValue, label: str) -> Iterator[tuple[str, list[str]]]:
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _iter_leaves(item, key.replace("_", " "))
        return
    items = value if isinstance(value, list) else [value]
    if texts := [text for text in map(_format_value, items) if text]:
        yield label, texts


def _format_value(value: JsonValue) -> str:
    if isinstance(value, dict | list):
        items = value.values() if isinstance(value, dict) else value
        return " · ".join(text for text in map(_format_value, items) if text)
    if isinstance(value, bool):
        return "yes" if value else "no"
    return "" if value is None else str(value)
