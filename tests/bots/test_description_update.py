"""The edits to the description of Janitor's own pull request after requested changes."""

from app.text.description_notice import set_notice
from bots.implement.repair.description import build_replacements

BODY = set_notice(
    "> [!WARNING]\n> It is a draft.\n\nAdds `--foo`.\n\n### Files changed\n\n- `a.py` (added)\n\n"
    "### What Janitor checked\n\nOld run.\n\nCloses #1",
    "> [!NOTE]\n> Held.",
)
FILE_LIST = "### Files changed\n\n- `a.py` (added)\n- `b.py` (added)"
REPLACEMENTS = build_replacements(
    BODY.replace("\n", "\r\n"),
    summary="Adds `--bar`.",
    file_list=FILE_LIST,
    evidence="New run.",
    head="abcdef012345",
)


def apply_replacements(body):
    for replacement in REPLACEMENTS:
        body = replacement.apply_to(body)
    return body


def test_update_replaces_own_sections_and_keeps_the_rest():
    assert apply_replacements(BODY) == set_notice(
        f"> [!WARNING]\n> It is a draft.\n\nAdds `--bar`.\n\n{FILE_LIST}\n\n"
        "### What Janitor checked\n\nThe requested changes are in abcdef012345. New run.\n\n"
        "#### Before abcdef0\n\nOld run.\n\nCloses #1",
        "> [!NOTE]\n> Held.",
    )


def test_update_that_is_sent_twice_applies_once():
    updated = apply_replacements(BODY)
    assert apply_replacements(updated) == updated


def test_update_keeps_summary_that_person_has_rewritten():
    updated = apply_replacements(BODY.replace("Adds `--foo`.", "My words."))
    assert "My words." in updated
    assert FILE_LIST in updated
