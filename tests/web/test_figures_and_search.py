"""The tables of Figures, and the case search, on inserted rows in Chromium."""

from app.domain.cases import CaseStage
from tests.support.browser import expect
from tests.support.dashboard import history
from tests.support.dashboard.client import call_api, open_page
from tests.support.dashboard.layouts import assert_usable_in_each_layout
from tests.support.dashboard.sample_data import MARKUP


def make_job_rows(repo, index, command, **spending):
    job_id = -repo.id * 1000 - index  # Negative IDs cannot collide with the jobs of other tests.
    return [
        history.make_job_row(repo.id, job_id, index, command=command),
        history.make_spending_row(repo.id, job_id, **{"bot": command, "input": 100} | spending),
    ]


async def test_figures_tables_add_up_with_unpriced_session(scenario, tab):
    repo = await scenario.create_repository()
    rows = make_job_rows(repo, 1, "review", input=1)
    for index in range(2, 13):
        rows += make_job_rows(repo, index, "review", bot=f"bot {index}", cost=0.25)
    await history.insert_rows(scenario.service, *rows)

    await open_page(tab, scenario, "/figures")

    await expect(tab.locator("#spending-bots tbody tr")).to_have_count(12)
    await expect(tab.locator("#spending-bots tfoot td")).to_have_text(
        ["Total", "12", "1.1k", "2.75 + unknown"]
    )
    await expect(tab.locator("#spending-jobs tbody tr:last-child td")).to_have_text(
        ["All other jobs", "2", "101", "0.25 + unknown"]
    )


async def test_figures_results_divide_cost_by_outcomes_and_keep_unknowns(scenario, tab):
    repo = await scenario.create_repository()
    rows = [
        *make_job_rows(repo, 1, "review", model="small", cost=3),
        history.make_reviews_row(repo.id, 1, "resolved", "resolved", "dismissed"),
    ]
    for index, state in enumerate(["merged", "merged", "closed", "reverted"], 2):
        job, spending = make_job_rows(repo, index, "implement", model="large", cost=2)
        rows += [job, spending, *history.make_opened_pull_rows(job, index + 100, state)]
    job, spending = make_job_rows(repo, 9, "refactor", model=MARKUP)
    rows += [job, spending, *history.make_opened_pull_rows(job, 109, None)]
    await history.insert_rows(scenario.service, *rows)

    await open_page(tab, scenario, "/figures")

    no_value = "\N{EN DASH}"
    for names, expected_cells in {
        ("Forensics · review", "small"): [
            *("3.00", no_value, no_value),
            *("2 of 3 1 dismissed, 0 open", "1.50"),
        ],
        ("Caseworker · implement", "large"): [
            *("8.00", "2 of 4 1 closed, 1 reverted", "4.00"),
            *(no_value, no_value),
        ],
        ("Janitor · refactor", MARKUP): [
            *("unknown", "unknown of 1 1 unknown", "unknown"),
            *(no_value, no_value),
        ],
    }.items():
        for name in names:
            cells = tab.locator(".result-table tr", has_text=name).locator("td.number")
            await expect(cells).to_have_text(expected_cells)
    await assert_usable_in_each_layout(tab)
    models = (await call_api(scenario, "/figures")).json()["model_results"]
    assert {row["name"]: row["cost_per_merged_pull"] for row in models} == {
        "small": None,
        "large": 4,
        MARKUP: None,
    }


async def test_search_matches_typographic_quotes_and_lists_exact_number_first(scenario):
    repo = await scenario.create_repository()
    titles = {1: "Last year's caf\xe9", 10: "Next year\u2019s cafe\u0301", 11: "Year s"}
    await history.insert_rows(
        scenario.service,
        *(
            history.make_case_row(repo.id, number, title, days_ago=20 - number)
            for number, title in titles.items()
        ),
    )
    for text, expected_numbers in {
        "year\u2019s": [10, 1],
        "YEAR'S": [10, 1],
        "caf\xe9": [10, 1],
        "#1": [1, 11, 10],
    }.items():
        cases = (await call_api(scenario, "/archive", q=text)).json()["cases"]
        assert [case["number"] for case in cases] == expected_numbers, text


async def test_filters_survive_search_and_change_of_repository(scenario, tab):
    repo = await scenario.create_repository()
    title = f"Kettle{repo.id}"
    await history.insert_rows(
        scenario.service,
        history.make_case_row(repo.id, 1, title, CaseStage.DECLINED),
        history.make_case_row(repo.id, 2, title),
        history.make_case_row(repo.id, 3, "Teapot", CaseStage.DECLINED),
    )
    await open_page(tab, scenario, "/archive")
    await tab.get_by_role("link", name="Declined").click()
    await expect(tab.locator("tbody tr")).to_have_count(2)

    await tab.get_by_role("searchbox").fill(title)
    await tab.keyboard.press("Enter")
    await expect(tab.locator("tbody .ref")).to_have_text(["#1"])
    await tab.get_by_label("Repository").select_option("")
    await expect(tab.locator("tbody .ref")).to_have_text([f"{repo.full_name}#1"])
