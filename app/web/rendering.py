"""Renders models as HTML. Text from users and language models is always escaped."""

from datetime import UTC, datetime

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from app.store.queries.statistics import subtract_spending
from app.text.formatting import format_bytes, format_compact_number, format_count, format_duration
from app.web.views.charts import build_stacked_chart
from app.web.views.diff_html import render_diff
from app.web.views.rich_text import render_inline_code, render_markdown

TIME_UNITS = ((86400, "d"), (3600, "h"), (60, "min"))


class TemplateRenderer:
    def __init__(self) -> None:
        self._templates = Environment(
            loader=PackageLoader("app.web"),
            autoescape=True,
            undefined=StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
            auto_reload=False,
        )
        self._templates.filters |= {
            "inline_code": render_inline_code,
            "markdown": render_markdown,
            "diff": render_diff,
            "time_ago": render_time_ago,
            "age": render_age,
            "pluralize": format_count,
            "duration": format_duration,
            "compact_number": format_compact_number,
            "byte_size": format_bytes,
            "stacked_chart": build_stacked_chart,
            "subtract_spending": subtract_spending,
            "thousands": "{:,}".format,
        }

    def render(self, template: str, /, **variables: object) -> str:
        """Render `template`. Without a `layout`, the page has no navigation or live updates."""
        return self._templates.get_template(template).render({"layout": None, **variables})


def render_time_ago(timestamp: datetime) -> Markup:
    elapsed = _format_elapsed_time(timestamp)
    return _render_time_element(timestamp, "ago", f"{elapsed} ago" if elapsed else "just now")


def render_age(timestamp: datetime) -> Markup:
    return _render_time_element(timestamp, "age", _format_elapsed_time(timestamp) or "under 1 min")


def _format_elapsed_time(timestamp: datetime) -> str:
    """Return the time since `timestamp` in its largest unit, or "" if it is under a minute."""
    seconds = (datetime.now(UTC) - timestamp.astimezone(UTC)).total_seconds()
    for unit_seconds, unit in TIME_UNITS:
        if seconds >= unit_seconds:
            return f"{seconds // unit_seconds:.0f} {unit}"
    return ""


def _render_time_element(timestamp: datetime, style: str, text: str) -> Markup:
    """Render a `<time>` element, whose text static/relative_time.js keeps up to date."""
    iso_time = f"{timestamp.astimezone(UTC):%Y-%m-%dT%H:%M:%SZ}"
    return Markup(f'<time datetime="{iso_time}" data-style="{style}">{text}</time>')
