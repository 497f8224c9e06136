"""The archive, digest, statistics and artifacts pages, in Chromium."""

import csv
import io

import pytest

from app.demo.model import Hang
from app.domain.cases import CaseStage
from app.web.pages.statistics import NamedSpendingTotals, format_csv
from app.web.views.charts import build_stacked_chart
from tests.support.browser import assert_accessible, expect
from tests.support.dashboard import history
from tests.support.dashboard.client import call_api, open_page
from tests.support.scripts.refactor import FILES, NO_CHANGE_PLAN, SETTINGS
from tests.support.scripts.reviews import wait_until_reached

MALICIOUS_TEXT = '<img src=x onerror="alert(1)"> 100% Größe'
FORMULA = '=HYPERLINK("x";"y")'


async def test_record_pages_without_data_show_empty_state(scenario, tab):
    await scenario.create_repository()
    for path, text in {
        "/archive": "No finished cases",
        "/digest": "No digests yet",
        "/figures": "No statistics yet",
        "/locker": "No artifacts",
    }.items():
        await open_page(tab, scenario, path)
        await expect(tab.get_by_role("heading", name=text)).to_be_visible()


async def test_archive_supports_search_and_pagination(scenario, tab):
    repo = await scenario.create_repository()
    await history.insert_rows(
        scenario.service,
        *(history.make_case_row(repo.id, number, days_ago=number) for number in range(1, 53)),
        history.make_case_row(repo.id, 60, MALICIOUS_TEXT, CaseStage.DECLINED, days_ago=99),
        history.make_case_row(repo.id, 61, "Still open", CaseStage.REVIEW),
    )
    rows = tab.locator("tbody tr")

    await open_page(tab, scenario, "/archive")
    await expect(rows).to_have_count(50)
    await tab.get_by_role("link", name="Next").click()
    await expect(rows).to_contain_text(["#51", "#52", MALICIOUS_TEXT])
    await assert_accessible(tab)
    await tab.get_by_role("searchbox").fill(" GRÖSSE  100% ")
    await tab.keyboard.press("Enter")
    await expect(rows).to_have_count(1)
    await tab.get_by_role("link", name="Done", exact=True).click()
    await expect(tab.get_by_text("No matches")).to_be_visible()

    for text, expected_numbers in {"#52": [52], "%": [60], "_": [], "open": []}.items():
        assert [
            case["number"]
            for case in (await call_api(scenario, "/archive", q=text)).json()["cases"]
        ] == expected_numbers


@pytest.mark.parametrize(
    ("path", "parameters"),
    [
        ("/archive", {"page": "0"}),
        ("/archive", {"stage": "limbo"}),
        ("/digest", {"page": "9" * 30}),
        ("/figures", {"days": "401"}),
        ("/figures.csv", {"days": "soon"}),
        ("/figures.csv", {"table": "total"}),
        ("/locker", {"kind": "../"}),
    ],
)
async def test_api_invalid_parameter_is_named_in_error(scenario, path, parameters):
    await scenario.create_repository()
    response = await call_api(scenario, path, **parameters)
    assert response.status_code == 400
    assert response.json()["error"].startswith(f"`{next(iter(parameters))}` is not valid.")


async def test_digest_page_lists_entries_with_pull_request_links(scenario, tab):
    repo = await scenario.create_repository()
    await history.insert_rows(
        scenario.service,
        history.make_digest_row(repo.id, {}, days_ago=2),
        history.make_digest_row(repo.id, {MALICIOUS_TEXT: [3, 4]}),
    )

    await open_page(tab, scenario, "/digest")

    await expect(tab.get_by_role("article")).to_contain_text(
        [f"{MALICIOUS_TEXT} #3 #4", "Nothing that users would notice."]
    )
    await expect(tab.get_by_role("link", name="#3")).to_have_attribute(
        "href", f"/cases/{repo.full_name}/3"
    )
    await assert_accessible(tab)


async def test_statistics_sum_usage_and_show_unreported_usage_as_unknown(scenario, tab):
    repo = await scenario.create_repository()
    # Negative IDs cannot collide with the jobs of other tests.
    first_job_id, second_job_id, old_job_id = (-repo.id * 10 - offset for offset in range(3))
    await history.insert_rows(
        scenario.service,
        history.make_job_row(repo.id, first_job_id, 1, FORMULA),
        history.make_spending_row(
            repo.id, first_job_id, days_ago=2, input=1000, cached=9000, output=200, cost=0.25
        ),
        history.make_spending_row(
            repo.id, second_job_id, days_ago=3, bot="triage", estimated=500, cost=0.1
        ),
        history.make_spending_row(repo.id, old_job_id, days_ago=40, input=7),
        history.make_case_row(repo.id, 1, days_ago=2),
        history.make_case_row(repo.id, 2, stage=CaseStage.DECLINED, days_ago=2),
        history.make_case_row(repo.id, 3, stage=CaseStage.REVIEW, days_ago=2),
        history.make_reviews_row(repo.id, 1, "resolved", "resolved", "dismissed", days_ago=2),
        history.make_reviews_row(repo.id, "shadow 1", "resolved", days_ago=2),
    )

    await open_page(tab, scenario, "/figures")
    await expect(tab.locator("#totals dd")).to_have_text(
        ["1.2k + unknown", "0.25 + unknown", "2", "3 min 0 s", "1", "2 : 1"]
    )
    await expect(tab.get_by_role("img", name="2 fixed, 1 dismissed, 0 open")).to_be_visible()
    await tab.locator("#chart-spend summary").click()
    unreported_row = tab.locator("#chart-spend tr", has_text=str(history.get_past_time(3).date()))
    await expect(unreported_row.get_by_role("cell")).to_contain_text(["unknown", "500"])
    await assert_accessible(tab)

    statistics = (await call_api(scenario, "/figures", days=90)).json()
    daily_totals = [
        (day["tokens"], day["cost"], day["done"], day["declined"])
        for day in statistics["days"]
        if day["sessions"]
    ]
    assert daily_totals == [(7, None, 0, 0), (None, None, 0, 0), (1200, 0.25, 1, 1)]
    bots, jobs = [
        parse_csv(await call_api(scenario, "/figures.csv", table=table))
        for table in ("bots", "jobs")
    ]
    assert [(row["name"], row["tokens"]) for row in bots] == [
        ("review", "1200"),
        ("triage", "unknown"),
    ]
    assert [row["title"] for row in jobs] == [f"'{FORMULA}"]
    async with tab.expect_download() as download:
        await tab.get_by_role("link", name="CSV", exact=True).click()
    assert len((await (await download.value).path()).read_text().splitlines()) == 31


def parse_csv(response):
    return list(csv.DictReader(io.StringIO(response.content.decode("utf-8-sig"))))


@pytest.mark.parametrize("text", ["=1+1", "+1", "-1", "@SUM(A1)", "\t=1", " \r\n=1", "\uff1d1"])
def test_format_csv_escapes_formula(text):
    assert (
        format_csv(NamedSpendingTotals, [NamedSpendingTotals(name=text)])
        .decode()
        .partition("\r\n")[2]
        .startswith(f'"\'{text}",0')
    )


@pytest.mark.parametrize(
    ("largest_value", "expected_maximum"),
    [(0, 2), (1, 2), (3, 4), (9, 10), (10, 10), (21, 30), (801, 1000)],
)
def test_stacked_chart_rounds_axis_maximum(largest_value, expected_maximum):
    assert (
        build_stacked_chart(
            [NamedSpendingTotals(name="", sessions=largest_value)], ["sessions"]
        ).top
        == expected_maximum
    )


async def test_artifacts_page_lists_worktree_and_removes_it_only_when_unused(
    start_isolated_scenario, tab
):
    scenario = await start_isolated_scenario()
    repo = await scenario.create_repository(FILES, settings=SETTINGS)
    hang = Hang()
    scenario.model.respond_once("# Plan", hang, NO_CHANGE_PLAN)
    await open_page(tab, scenario, "/locker")
    worktree = tab.get_by_role("row").filter(has_text="Worktree")

    await scenario.post_command("/janitor refactor")
    await wait_until_reached(hang)
    await expect(worktree).to_contain_text("in use")
    [artifact] = (await call_api(scenario, "/locker", kind="work")).json()["exhibits"]
    assert (await call_api(scenario, f"/locker/{artifact['id']}/remove", "POST")).status_code == 409

    hang.released.set()
    await scenario.assert_writes("eyes", "comment")
    await worktree.get_by_text("Remove").click()
    await assert_accessible(tab)
    await worktree.get_by_role("button", name="Delete permanently").click()

    await expect(worktree).to_have_count(0)
    await expect(tab.locator("#toast")).to_contain_text("Removed")
    assert list((scenario.service.state / "work").iterdir()) == []
    assert (scenario.service.state / f"mirrors/{repo.id}.git").exists()
    assert (await call_api(scenario, f"/locker/{artifact['id']}/remove", "POST")).status_code == 404
