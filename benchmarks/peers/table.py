"""Collects figures, holds each to its target, and writes them as Markdown."""

import statistics
from dataclasses import astuple

from benchmarks._report import format_bounds, format_number, is_within_bounds

HEADINGS = ("Measure", "Janitor", "Peer", "Ratio", "Target")


class ComparisonTable:
    def __init__(self, report):
        self.report = report
        self.rows = []
        self.appendix = ""

    def compare(self, name, ours, peer, theirs, unit="", **bounds):
        """The bounds are on the ratio."""
        ratio = ours / theirs
        self.report.record_figure(f"{name}: Janitor", ours, unit)
        self.report.record_figure(f"  {peer}", theirs, unit)
        self.report.record_figure("  ratio", ratio, label=f"{name}, beside {peer}", **bounds)
        figures = (
            _format_value(ours, unit),
            f"{peer} {_format_value(theirs, unit)}",
            format_number(ratio),
        )
        self.rows.append((name, *figures, _format_verdict(ratio, "", bounds)))

    def add_row(self, name, ours, unit="", **bounds):
        self.report.record_figure(name, ours, unit, **bounds)
        self.rows.append(
            (name, _format_value(ours, unit), "", "", _format_verdict(ours, unit, bounds))
        )

    def __str__(self):
        return "\n\n".join(
            filter(None, (self.rows and format_markdown_table(HEADINGS, self.rows), self.appendix))
        )


def format_markdown_table(headings, rows):
    lines = [f"| {' | '.join(row)} |" for row in (headings, *rows)]
    return "\n".join([lines[0], "|---" * len(headings) + "|", *lines[1:]])


def compute_medians(records):
    """Field by field."""
    return type(records[0])(*map(statistics.median, zip(*map(astuple, records), strict=True)))


def _format_value(value, unit):
    return f"{format_number(value)} {unit}".strip()


def _format_verdict(value, unit, bounds):
    return (
        f"{format_bounds(**bounds)} {unit}".strip()
        + (": met" if is_within_bounds(value, **bounds) else ": **missed**")
        if bounds
        else ""
    )
