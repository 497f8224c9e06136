import pytest

from app.text.pull_template import apply_template

CHECKLIST = "## Checklist\n\n- [ ] Tests added"


@pytest.mark.parametrize(
    ("template", "expected"),
    [
        ("", "Body."),
        ("<!-- Thanks for contributing! -->\nPlease be brief.", "Body."),
        (CHECKLIST, f"Body.\n\n{CHECKLIST}"),
        (
            f"<!-- ## Hint -->\n## Summary\nDescribe it here.\n- [ ] Breaking\n\n\n{CHECKLIST}\n",
            f"## Summary\n\nBody.\n\n- [ ] Breaking\n\n{CHECKLIST}",
        ),
        ("**What does this do?**\n<!-- Say -->", "**What does this do?**\n\nBody."),
    ],
)
def test_apply_template_inserts_description(template, expected):
    assert apply_template("Body.", template) == expected


@pytest.mark.parametrize("description", ["### checklist\nDone.", "- [x] Tests added"])
def test_apply_template_keeps_filled_in_template(description):
    assert apply_template(description, CHECKLIST) == description


def test_apply_template_keeps_alert_above_template():
    alert = "> [!WARNING]\n> The tests fail."
    assert apply_template(f"{alert}\n\nBody.", "## Summary") == f"{alert}\n\n## Summary\n\nBody."
