"""Parses the Markdown pages under docs/ for tests."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[2]
PAGES = {path.name: path.read_text() for path in sorted((ROOT / "docs").glob("*.md"))}


def parse_tables(page):
    """Yield each table of `page` as a list of rows. A row maps column headings to cells."""
    for table in re.findall(r"(?m)(?:^\|.*\n)+", page):
        headings, _, *rows = (re.split(r" *(?<!\\)\| *", line)[1:-1] for line in table.splitlines())
        yield [dict(zip(headings, row, strict=False)) for row in rows]


def get_column(page, heading):
    return [row[heading] for table in parse_tables(page) for row in table if heading in row]


def find_code_spans(text):
    return re.findall(r"`([^`]+)`", text)


def find_code_blocks(page, language=r"\w+"):
    return re.findall(rf"(?ms)^```{language}\n(.*?)^```$", page)
