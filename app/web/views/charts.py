"""Computes a stacked bar chart in percentages of the plot area, so that it fits any width."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

BAR_WIDTH_FRACTION = 0.72  # Of a column's width.
MIN_VISIBLE_HEIGHT_PERCENT = 0.6


@dataclass(frozen=True)
class BarChart:
    top: int  # The axis maximum. It is even, so that the middle grid line is an integer too.
    paths: list[str]  # One SVG path for each series, in a 100 by 100 box.


def build_stacked_chart(rows: Sequence[object], series: Sequence[str]) -> BarChart:
    """Draw one bar for each row, stacking the attributes named in `series` from the bottom up."""
    columns = [[getattr(row, name) for name in series] for row in rows]
    axis_maximum = _round_axis_maximum(max(map(sum, columns)))
    column_width = 100 / len(columns)
    bar_width = column_width * BAR_WIDTH_FRACTION
    paths = [""] * len(series)
    for column_index, column in enumerate(columns):
        left = (column_index + (1 - BAR_WIDTH_FRACTION) / 2) * column_width
        bottom = 100.0
        for series_index, value in enumerate(column):
            if not value:
                continue
            height = max(value / axis_maximum * 100, MIN_VISIBLE_HEIGHT_PERCENT)
            rectangle = f"M{left:.2f} {bottom:.1f}v-{height:.1f}h{bar_width:.2f}v{height:.1f}z"
            paths[series_index] += rectangle
            bottom -= height
    return BarChart(axis_maximum, paths)


def _round_axis_maximum(value: int) -> int:
    """Round `value` up to an even number with one significant digit."""
    magnitude: int = 10 ** int(math.log10(max(value, 1)))
    candidates = (magnitude * factor for factor in (1, 2, 3, 4, 6, 8, 10))
    return next(number for number in candidates if number >= value and number % 2 == 0)
