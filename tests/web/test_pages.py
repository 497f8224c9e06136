"""The pages on a database of sample data, in Chromium and as JSON."""

import httpx
import pytest

from tests.support.browser import assert_accessible, expect, open_monitored_tab
from tests.support.dashboard import sample_data
from tests.support.dashboard.sample_data import FAILED_JOB_ID, MARKUP
from tests.support.scenario import start_harness

EXPECTED_TEXT_BY_PATH = {
    "/": "Search ignores accents",
    "/needs": "Customers ask about this every week.",
    "/board": "Cache the tax table",
    "/compact": "Two rounds of repair fixed nothing.",
    "/radio": MARKUP,
    "/cases/acme/docs/13": MARKUP,
    f"/jobs/{FAILED_JOB_ID}": MARKUP,
}


@pytest.fixture(scope="module")
async def service(tmp_path_factory):
    async with start_harness(tmp_path_factory.mktemp("pages"), forked=True) as harness:
        await sample_data.populate_database(harness.service.state / "janitor.db")
        yield harness.service


@pytest.fixture(scope="module")
async def api(service):
    async with httpx.AsyncClient(
        base_url=service.url, headers={"Authorization": f"Bearer {service.key}"}, timeout=60
    ) as api:
        yield api


@pytest.mark.parametrize(("scheme", "width"), [("light", 1280), ("dark", 360)])
async def test_pages_are_accessible_fit_viewport_and_escape_text(service, browser, scheme, width):
    async with open_monitored_tab(
        browser, color_scheme=scheme, viewport={"width": width, "height": 800}
    ) as tab:
        await tab.goto(service.dashboard_url)
        for path, expected_text in EXPECTED_TEXT_BY_PATH.items():
            await tab.goto(service.url + path)
            await expect(tab.locator("main")).to_contain_text(expected_text)
            await expect(tab.locator("main img, main script, a[href^=javascript]")).to_have_count(0)
            assert await tab.evaluate("document.documentElement.scrollWidth") <= width, path
            await assert_accessible(tab)


async def test_overview_shows_each_bot_activity_and_finished_cases(service, tab):
    await tab.goto(service.dashboard_url)
    transfer_size_script = (
        "performance.getEntries().reduce((sum, entry) => sum + (entry.decodedBodySize ?? 0), 0)"
    )
    assert await tab.evaluate(transfer_size_script) < 150_000
    for title, expected_activity in {
        "Caseworker": "At work on shop#54 Search ignores accents",
        "Night Watch": "Idle",
        "Feature Detective": "Paused",
        "Janitor": "Off",
        "Front desk": "2 cases wait for a person",
    }.items():
        await expect(
            tab.locator(".bot-panel", has=tab.get_by_role("heading", name=title))
        ).to_contain_text(expected_activity)
    await expect(
        tab.locator("#declined-cases").get_by_role("link", name="acme/shop#47")
    ).to_be_visible()
    await expect(
        tab.locator("#done-cases").get_by_role("link", name="acme/shop#44")
    ).to_be_visible()


async def test_overview_animates_only_with_motion_enabled(service, tab):
    await tab.goto(service.dashboard_url)
    has_animations_script = "document.getAnimations().length > 0"
    assert not await tab.evaluate(has_animations_script)  # This browser prefers reduced motion.
    await tab.get_by_label("Motion").check()
    await tab.reload()
    assert await tab.evaluate(has_animations_script)
    await tab.get_by_label("Motion").uncheck()
    assert not await tab.evaluate(has_animations_script)


async def test_repository_picker_selection_persists_across_pages(service, tab):
    await tab.goto(service.dashboard_url)
    await tab.get_by_label("Repository").select_option("acme/docs")
    await expect(tab.locator("#bot-implement")).to_contain_text("Off")
    await tab.get_by_role("link", name="Compact").click()
    await expect(tab.locator("tbody tr")).to_have_count(2)
    await tab.get_by_role("searchbox").fill("GIFT")
    await tab.keyboard.press("Enter")
    await expect(tab.locator("tbody tr")).to_have_count(1)
    await expect(tab.get_by_label("Repository")).to_have_value("acme/docs")


@pytest.mark.parametrize(
    ("query", "expected_numbers"),
    [
        ({"q": " ACCENTS  search "}, [54]),
        ({"q": "acme/docs#17"}, [17]),
        ({"q": "%"}, []),
        ({"repo": "Acme/Docs"}, [17, 18]),
        ({"stage": "review"}, [60, 18]),
        ({"stage": "done"}, []),
        ({"owner": "people"}, [17, 49]),
        ({"page": "2"}, []),
    ],
)
async def test_case_search_returns_matching_cases(api, query, expected_numbers):
    result = (await api.get("/api/compact", params=query)).json()
    assert [case["number"] for case in result["cases"]] == expected_numbers


async def test_alerts_api_lists_all_repositories_oldest_first(api):
    alerts = (await api.get("/api/needs?repo=acme/docs")).json()["needs"]
    assert [(alert["kind"], alert["number"]) for alert in alerts] == [
        ("stuck", 49),
        ("ruling", 17),
        ("flood", None),
    ]


@pytest.mark.parametrize(
    ("path", "status"),
    [
        ("/board?repo=acme/none", 404),
        ("/cases/acme/shop/999", 404),
        ("/cases/acme/shop/x", 400),
        ("/jobs/1", 404),
        (f"/jobs/{10**30}", 400),
        ("/radio?before=-1", 400),
        ("/compact?page=0", 400),
    ],
)
async def test_page_with_invalid_url_returns_error_message(api, path, status):
    page = await api.get(path)
    api_response = await api.get(f"/api{path}")
    assert (page.status_code, api_response.status_code) == (status, status)
    assert api_response.json()["error"].endswith(".")


@pytest.mark.parametrize(
    ("form", "status"),
    [
        ({"command": "merge", "number": 53}, 400),
        ({"command": "stop"}, 404),
        ({"command": "stop", "job": FAILED_JOB_ID}, 404),  # The job is in another repository.
        ({"command": "admit", "number": 58, "seen": "an earlier text"}, 409),
        ({"command": "decline", "number": 58, "text": "x" * 501}, 400),
    ],
)
async def test_control_with_invalid_form_is_rejected(api, form, status):
    assert (await api.post("/control", data={"repo": "acme/shop", **form})).status_code == status
