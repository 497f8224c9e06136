import pytest

from tests.soak.cases import COMMAND_SETTINGS, MERGE_ALL_SETTINGS
from tests.soak.run import SoakRun

# Python runs this as it starts, so the service needs no switch for it.
WITHOUT_OUTBOX_LOOKUP = """
from app.github.writes.base import WriteContext

WriteContext.find_marked_post = lambda context, posts: None
"""
WITHOUT_CERTIFICATE_CHECK = """
from app.domain.changes.diff import Diff
from app.domain.records.pulls.divergence import Divergence
from app.domain.records.pulls.review import ReviewRecord
from bots.review.analysis.scope import ReviewScope

async def return_empty_diff(*arguments):
    return Diff()

ReviewScope.get_diff_since = return_empty_diff
Divergence.__eq__ = lambda self, other: True
ReviewRecord.get_unread_paths = lambda self, revision: ()
"""


@pytest.mark.parametrize("database", ["sqlite", "postgres"])
async def test_soak_with_crashes_reports_no_faults(database, request, tmp_path):
    postgres = request.getfixturevalue("postgres") if database == "postgres" else None

    result = await SoakRun(
        17,
        kills=2,
        seed=1,
        postgres=postgres,
        workers=2,
        may_expire_lease=False,
    ).run(tmp_path)

    assert not any(result.faults.values()), str(result)
    assert result.counts["merges"] == 7
    assert result.counts["502s after the write took effect"]
    assert result.counts["in-stream provider errors"]


async def test_audit_without_outbox_lookup_reports_duplicates(tmp_path):
    (tmp_path / "sitecustomize.py").write_text(WITHOUT_OUTBOX_LOOKUP)
    soak = SoakRun(
        8,
        kills=0,
        seed=1,
        variables={"PYTHONPATH": str(tmp_path)},
        repository_plans=[(COMMAND_SETTINGS, ["help"] * 8)],
    )

    result = await soak.run(tmp_path)

    assert result.faults.pop("duplicate writes")
    assert not any(result.faults.values())


async def test_audit_without_the_certificate_check_reports_each_unread_merge(tmp_path):
    (tmp_path / "sitecustomize.py").write_text(WITHOUT_CERTIFICATE_CHECK)
    repository_plans = [
        (COMMAND_SETTINGS, [kind])
        for kind in ("push_lock_file", "move_hunk", "rewind_after_review")
    ]
    repository_plans.append((MERGE_ALL_SETTINGS, ["approve_unread"]))
    soak = SoakRun(
        4,
        kills=0,
        seed=1,
        variables={"PYTHONPATH": str(tmp_path)},
        repository_plans=repository_plans,
    )

    result = await soak.run(tmp_path)

    reports = result.faults.pop("uncertified merges")
    expected_lines = [
        "soak-0.lock: nobody saw",
        "-    require_admin(user)",
        "secret.txt: nobody saw",
        "core: nobody",
    ]
    assert len(reports) == len(expected_lines), str(result)
    assert all(line in report for line, report in zip(expected_lines, reports, strict=True)), (
        reports
    )
    assert not any(result.faults.values()), str(result)
