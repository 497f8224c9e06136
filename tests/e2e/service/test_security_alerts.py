"""A private security finding alerts the operator, instead of appearing only in the log."""

from tests.support.scripts.fixloop import (
    REVIEW_HEADING,
    create_finding,
    create_project_files,
    create_review_answer,
)


async def test_private_finding_alert_contains_only_report_location(scenario):
    repo = await scenario.create_repository(create_project_files(), private=False)
    scenario.model.respond_once(
        REVIEW_HEADING,
        create_review_answer(create_finding("tax", severity="P2", impact="An attacker pays less.")),
    )

    await scenario.post_command("/janitor fixloop")
    await scenario.assert_writes("eyes", "comment")

    [(reason,)] = scenario.query(
        f"SELECT reason FROM need WHERE repository_id = {repo.id} AND key LIKE 'security/%'"
    )
    assert (
        "An attacker pays less."
        in (scenario.service.state / reason.split("`")[1] / "report.md").read_text()
    )
    assert "attacker" not in reason
