"""In a public repository, only the operator gets a security finding until it is disclosed."""

import re
import stat
from pathlib import Path

from app.demo.model import ReturnHttpStatus, RunShell, WriteFiles
from tests.support.scripts.fixloop import (
    BUGGY_SOURCE,
    CORRECT_SOURCE,
    FIX_HEADING,
    REVIEW_HEADING,
    create_finding,
    create_fix_answer,
    create_project_files,
    create_review_answer,
    create_valid_fix,
    script_round,
)

DELIVERY_WRITES = ("eyes", "comment", "push", "pull")


def list_report_paths(scenario):
    return [Path(path) for path in re.findall(r'"report": "([^"]+)"', scenario.log)]


def get_all_written_text(scenario):
    return "\n".join(
        str(exchange.request)
        for exchange in scenario.github.writes
        if scenario.owner + "/" in exchange.path
    )


async def test_security_finding_is_not_posted_until_disclosed(scenario):
    repo = await scenario.create_repository(create_project_files(4), private=False)
    scenario.model.respond_once(
        REVIEW_HEADING,
        create_review_answer(
            create_finding("tax", kind="security", title="Anyone can zero a levy")
        ),
    )
    scenario.model.respond_once(
        FIX_HEADING,
        WriteFiles(create_valid_fix("tax") | {"AGENTS.md": "Mind the levy."}),
        create_fix_answer("tax"),
    )
    # The next fix touches the same file. The one after it is flagged only by the fixing agent.
    scenario.model.respond_once(
        REVIEW_HEADING, RunShell("cat tax.py"), create_review_answer(create_finding("stock"))
    )
    scenario.model.respond_once(
        FIX_HEADING,
        WriteFiles(create_valid_fix("stock") | {"tax.py": CORRECT_SOURCE}),
        create_fix_answer("stock"),
    )
    scenario.model.respond_once(REVIEW_HEADING, create_review_answer(create_finding("basket")))
    scenario.model.respond_once(
        FIX_HEADING,
        WriteFiles(create_valid_fix("basket")),
        create_fix_answer("basket", security=True),
    )
    script_round(scenario.model, "price")
    scenario.model.respond_once(
        REVIEW_HEADING, ReturnHttpStatus(400, {"message": "Cannot say more of the levy."})
    )

    issue = await scenario.post_command("/janitor fixloop")
    await scenario.assert_writes(*DELIVERY_WRITES)

    [pull] = repo.pulls
    status = issue.app_comments[0].body
    assert "Something was passed to the operator." in status
    assert (pull.title, pull.changed_files, len(pull.commits)) == ("Multiply the price", 2, 1)
    history = (await repo.git.run("log", "--patch", f"main..{pull.head_sha}")).decode()
    assert not re.search(
        "(?i)levy|tax|stock|basket|security", get_all_written_text(scenario) + history
    )
    assert "each + number" in scenario.model.turns[2].outputs[0]
    assert not any("levy" in turn.prompt for turn in scenario.model.turns[2:])
    assert "AGENTS.md" not in scenario.model.turns[-2].prompt
    assert "Cannot say more of the levy" in scenario.log

    report, _, _ = list_report_paths(scenario)
    assert report.is_relative_to(scenario.service.state / "security")
    assert {path.name: stat.S_IMODE(path.stat().st_mode) for path in report.parent.iterdir()} == {
        "report.md": 0o600,
        "fix.patch": 0o600,
    }
    assert "Anyone can zero a levy" in report.read_text()
    assert "+    return each * number" in report.with_name("fix.patch").read_text()

    scenario.model.respond_once(
        REVIEW_HEADING, create_review_answer(create_finding("tax", title="A levy is wrong"))
    )
    scenario.model.respond_once(
        REVIEW_HEADING, {"findings": [], "blocked": "Is the levy in tax.py meant?"}
    )
    second_issue = await scenario.post_command("/janitor fixloop")
    await scenario.assert_writes("eyes", "comment")
    assert "BLOCKED" in second_issue.app_comments[0].body
    assert not re.search("(?i)levy|tax", get_all_written_text(scenario))

    command = re.search(r"/janitor disclose \w+", report.read_text())[0]
    await scenario.post_command("/janitor disclose 0123456789ab", on=issue)
    await scenario.assert_writes("eyes", "comment")
    assert "No private fix has that key." in issue.app_comments[-1].body

    await scenario.maintainer.merge(pull)
    await scenario.post_command(command, on=issue)
    await scenario.assert_writes(*DELIVERY_WRITES)
    disclosed_pull = repo.pulls[1]
    assert (disclosed_pull.title, disclosed_pull.draft, disclosed_pull.changed_files) == (
        "Multiply the tax (incomplete)",
        True,
        2,
    )
    assert "Anyone can zero a levy" in disclosed_pull.body
    assert "✅ Proven" in disclosed_pull.body
    assert await repo.read_file(disclosed_pull.head_sha, "stock.py") == BUGGY_SOURCE.encode()

    await scenario.post_command(command, on=issue)
    await scenario.assert_writes("eyes", "comment")
    assert "works once" in issue.app_comments[-1].body


async def test_fixloop_with_only_private_finding_is_not_clean(scenario):
    await scenario.create_repository(create_project_files(), private=False)
    scenario.model.respond_once(
        REVIEW_HEADING,
        create_review_answer(create_finding("tax", severity="P2", impact="An attacker pays less.")),
    )

    issue = await scenario.post_command("/janitor fixloop")
    await scenario.assert_writes("eyes", "comment")

    assert not re.search("CLEAN|✅|tax", issue.app_comments[0].body)
    assert "An attacker pays less." in list_report_paths(scenario)[0].read_text()


async def test_security_fix_in_private_repository_is_delivered_normally(scenario):
    repo = await scenario.create_repository(create_project_files(), settings="verify: ci")
    script_round(scenario.model, kind="security")

    await scenario.post_command("/janitor fixloop --max-rounds 1")
    await scenario.assert_writes(*DELIVERY_WRITES)

    assert "· security" in repo.pulls[0].body
    assert not list_report_paths(scenario)
