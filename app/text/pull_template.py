"""Fits a pull request's description into the repository's template."""

import re

from app.text.markdown import join_paragraphs

MAX_TEMPLATE_CHARACTERS = 6000

_LEADING_ALERT = re.compile(r"((?:> \[!\w+\](?:\n>.*)*)?)")
_COMMENT = re.compile(r"<!--.*?(-->|\Z)", re.DOTALL)
_HEADING = re.compile(r"^(?:#{1,6} +(.+)|\*\*(.+)\*\*:?[ \t]*)$", re.MULTILINE)
_CHECKLIST_ITEM = re.compile(r"^[ \t]*[-*+] \[[ xX]\] +(.+)$", re.MULTILINE)
_DESCRIPTION_TITLE = re.compile(r"(?i)descri|summar|overview|what|chang|purpose|why|motivation")


def apply_template(description: str, template: str) -> str:
    """Return `description` in the template's first fitting section. No box is ticked.

    A description that already has one of the template's headings or checklist items is kept.
    A leading alert stays above the template, where no update of the summary replaces it.
    """
    template = _COMMENT.sub("", template[:MAX_TEMPLATE_CHARACTERS])
    template = re.sub(r"\n\s*\n", "\n\n", template).strip()
    labels = _list_labels(template)
    if not labels or not labels.isdisjoint(_list_labels(description)):
        return description
    headings = list(_HEADING.finditer(template))
    for index, heading in enumerate(headings, 1):
        if _DESCRIPTION_TITLE.search(heading[0]):
            end = headings[index].start() if index < len(headings) else len(template)
            # The section's own prose is a placeholder, but its checklist is not.
            items = _CHECKLIST_ITEM.finditer(template, heading.end(), end)
            checklist = "\n".join(item[0] for item in items)
            _, alert, body = _LEADING_ALERT.split(description, maxsplit=1)
            return join_paragraphs(
                alert, template[: heading.end()], body.lstrip("\n"), checklist, template[end:]
            )
    return join_paragraphs(description, template)


def _list_labels(markdown: str) -> set[str]:
    headings = (heading[1] or heading[2] for heading in _HEADING.finditer(markdown))
    return {label.strip().casefold() for label in (*headings, *_CHECKLIST_ITEM.findall(markdown))}
