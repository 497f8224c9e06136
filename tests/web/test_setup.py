"""The setup wizard, from a service without an App to a first review, with no restart."""

import asyncio
import json
import re
import socket
import sys
from contextlib import AsyncExitStack
from datetime import timedelta
from html import unescape

import httpx
import pytest
from pydantic import ValidationError

from app.demo.github import SimulatedGitHub
from app.demo.model import ScriptedModel
from app.demo.server import serve_on_loopback
from app.demo.service_process import MODEL_NAME, ServiceProcess
from app.github.manifest import load_manifest
from app.service.setup_forms import AppForm, ModelForm
from tests.support.browser import assert_accessible, expect
from tests.support.chatgpt import FakeChatGptServer
from tests.support.openapi import find_openapi_violations
from tests.support.preloaded import enable_forking
from tests.support.scripts.doctor import script_probe_turn
from tests.support.scripts.reviews import (
    BUG,
    BUGGY_CART,
    PROJECT,
    list_review_checks,
    script_review,
)

UNSET_VARIABLES = ("APP_ID", "PRIVATE_KEY", "WEBHOOK_SECRET", "MODEL", "MODEL_URL", "MODEL_KEY")


@pytest.fixture
async def start_unconfigured_service(tmp_path):
    """Start a service whose only configuration is the URL of the simulated GitHub."""
    async with AsyncExitStack() as stack:

        async def start(config=None, variables=None, **options):
            github = await stack.enter_async_context(
                SimulatedGitHub(observer=find_openapi_violations, **options)
            )
            model = await stack.enter_async_context(ScriptedModel())
            variables = {f"JANITOR_{name}": "" for name in UNSET_VARIABLES} | (variables or {})
            service = ServiceProcess(github, model, tmp_path, config, variables)
            enable_forking(service)
            return await stack.enter_async_context(service.running())

        yield start


async def click_button(tab, name):
    await tab.get_by_role("button", name=name).or_(tab.get_by_role("link", name=name)).click()


async def create_and_install(tab):
    await click_button(tab, "Create the App")
    await click_button(tab, "Create GitHub App")
    await install_app(tab)


async def install_app(tab):
    await click_button(tab, "Install the App")
    await tab.get_by_role("button", name="Install").click()
    await expect(tab.get_by_text("Installed for")).to_be_visible()


async def submit_model_key(tab, service):
    await tab.get_by_label("API key").fill(f" {service.model.key} ")
    await tab.get_by_label("Provider's URL").fill(service.model.url)
    await tab.get_by_label("Model", exact=True).fill(MODEL_NAME)
    await click_button(tab, "Save the key")
    await expect(tab.get_by_text("Setup is complete")).to_be_visible()


async def assert_first_review_completes(service, repo):
    script_review(service.model, BUG)
    maintainer = repo.add_user("maintainer", role="write")
    pull = await maintainer.open_pull("feature", {"cart.py": BUGGY_CART})
    await maintainer.comment(pull, "/janitor review")
    await service.github.wait_until(
        lambda: [run.conclusion for run in list_review_checks(pull)] == ["failure"], 90
    )


async def assert_stops_cleanly(service):
    assert await service.stop() == 0
    assert "Traceback" not in service.log.read_text()


async def test_setup_for_organisation_with_public_url_reaches_first_review(
    start_unconfigured_service, tab
):
    service = await start_unconfigured_service()
    repo = await service.github.create_repository("acme/widgets", PROJECT, installed=False)
    service.github.site.behaviors.accepts_null_origin = False
    # With another host name, the browser treats GitHub as a different site, as in production.
    await tab.goto(service.dashboard_url.replace("127.0.0.1", "localhost"))
    assert tab.url.endswith("/setup")
    await assert_accessible(tab)

    await tab.get_by_label("Organisation").fill("@acme")
    await tab.get_by_label("Public URL").fill("https://janitor.example/")
    await click_button(tab, "Create the App")
    await click_button(tab, "Create GitHub App")
    assert service.github.webhooks.url == "https://janitor.example/webhook"
    service.github.webhooks.url = f"{service.url}/webhook"  # In place of a reverse proxy.
    await install_app(tab)
    await submit_model_key(tab, service)

    await assert_accessible(tab)
    app = service.github.app
    assert (app.owner.login, app.public, app.permissions) == (
        "acme",
        False,
        load_manifest()["default_permissions"],
    )
    await assert_first_review_completes(service, repo)

    stored = service.state / "credentials.json"
    assert stored.stat().st_mode & 0o777 == 0o600
    visible_text = await tab.content() + service.log.read_text()
    assert not [
        secret
        for secret in (service.model.key, service.github.webhooks.secret, "PRIVATE KEY")
        if secret in visible_text
    ]
    # The service must still be running: doctor reports a delivery that a shutdown interrupted.
    doctor = await asyncio.create_subprocess_exec(
        *(sys.executable, "-P", "-m", "app.main", "doctor", "--json"),
        env=service.variables,
        cwd=service.state,
        stdout=asyncio.subprocess.PIPE,
    )
    statuses = {
        check["name"]: check["status"]
        for check in json.loads((await doctor.communicate())[0])["checks"]
    }
    assert [name for name, status in statuses.items() if status != "passed"] == ["test command"]
    await assert_stops_cleanly(service)


async def test_setup_on_enterprise_server_without_public_url_polls(start_unconfigured_service, tab):
    service = await start_unconfigured_service(
        {"poll_seconds": 1}, {"JANITOR_GITHUB_API_URL": ""}, enterprise=True
    )
    service.github.site.get_or_create_account("operator")
    repo = await service.github.create_repository("operator/widgets", PROJECT, installed=False)
    await tab.goto(service.dashboard_url)

    await tab.get_by_text("Enterprise Server, or another name").click()
    await tab.get_by_label("Enterprise Server").fill(service.github.site.url)
    await tab.get_by_label("Allow pushes that change workflows").check()
    await create_and_install(tab)
    await submit_model_key(tab, service)

    await expect(tab.get_by_text("Janitor polls GitHub")).to_be_visible()
    assert (service.github.webhooks.url, service.github.app.permissions["workflows"]) == (
        None,
        "write",
    )
    await assert_first_review_completes(service, repo)
    await assert_stops_cleanly(service)


async def test_setup_after_unreachable_model_url_completes_with_live_check(
    start_unconfigured_service, tab
):
    service = await start_unconfigured_service()
    service.github.site.get_or_create_account("operator")
    repo = await service.github.create_repository("operator/scratch", PROJECT, installed=False)
    await tab.goto(service.dashboard_url)
    await create_and_install(tab)

    with socket.socket() as unused_socket:  # It does not listen, so connections are refused.
        unused_socket.bind(("127.0.0.1", 0))
        model_url = f"http://127.0.0.1:{unused_socket.getsockname()[1]}"
        await tab.get_by_label("Provider's URL").fill(model_url)
        await click_button(tab, "Save the key")
        await expect(tab.locator("#model [role=alert]")).to_contain_text("server is running")
    await expect(tab.locator("[aria-current=step]")).to_have_id("model")
    await expect(tab.get_by_text("Setup is complete")).to_have_count(0)
    await submit_model_key(tab, service)

    script_probe_turn(service.model)
    tab.expected_errors.append("422")
    await tab.get_by_label("Scratch repository").fill("operator/scratch")
    await click_button(tab, "Run the live check")
    await expect(tab.get_by_text("Confirm that Janitor may write")).to_be_visible()
    assert (repo.pulls, service.model.turns) == ([], [])
    await tab.get_by_label("Janitor may write to this repository").check()
    await click_button(tab, "Run the live check")

    await expect(tab.locator("#live.done")).to_contain_text("Merged into")
    assert list(repo.branches) == ["main"]
    await assert_accessible(tab)
    await click_button(tab, "See what to try first")
    await expect(tab.get_by_role("heading", name="What to try first")).to_be_visible()
    await tab.close()  # The page would log its lost connection to the service.
    await assert_stops_cleanly(service)


async def test_setup_after_errors_completes_with_device_login(start_unconfigured_service, tab):
    chatgpt = FakeChatGptServer(ScriptedModel())
    async with serve_on_loopback(chatgpt) as issuer:
        # The proxy variable keeps any other request from Codex on that server too.
        variables = {"CODEX_APP_SERVER_LOGIN_ISSUER": issuer, "HTTPS_PROXY": issuer}
        service = await start_unconfigured_service(variables=variables)
        headers = {"authorization": f"Bearer {service.key}"}
        async with httpx.AsyncClient(
            base_url=service.url, headers=headers, trust_env=False
        ) as client:

            async def fetch_callback_url():
                """Return the URL to which GitHub redirects the browser."""
                page = (await client.post("/setup/app")).text
                action, fields = re.search(
                    r'action="(.+)">\s+<input .* value="(.+)"', page
                ).groups()
                async with httpx.AsyncClient(
                    base_url=service.github.site.url, trust_env=False
                ) as github:
                    confirmation_page = await github.post(
                        action, data={"manifest": unescape(fields)}
                    )
                    return (
                        await github.post(re.search(r'action="(.+?)"', confirmation_page.text)[1])
                    ).headers["location"]

            async def fetch_error_page(url):
                response = await client.get(url)
                assert response.status_code == 400
                return response.text

            invalid_response = await client.post(
                "/setup/app", data={"organisation": "a <b>", "name": "Kept"}
            )
            assert invalid_response.status_code == 422
            assert re.search(
                r'name="organisation" aria-invalid.*"a &lt;b&gt;"(?s:.*)value="Kept"',
                invalid_response.text,
            )

            expired_url = await fetch_callback_url()
            service.github.site.manifest_codes = {
                code: created_at - timedelta(hours=1)
                for code, created_at in service.github.site.manifest_codes.items()
            }
            assert "more than an hour old" in await fetch_error_page(expired_url)

            valid_url = await fetch_callback_url()
            assert "not from a set-up that was begun here" in await fetch_error_page(
                valid_url + "x"
            )
            assert not (service.state / "credentials.json").exists()
            assert (await client.get(valid_url)).status_code == 303
            assert "works only once" in await fetch_error_page(valid_url)

        chatgpt.code_entered = False
        await tab.goto(f"{service.url}/setup?key={service.key}")
        await tab.get_by_text("Key or login").click()
        await click_button(tab, "Log in with ChatGPT")
        await expect(tab.locator(".device-code")).to_have_text("dummy")
        chatgpt.code_entered = True
        await expect(
            tab.get_by_text("Logged in to ChatGPT as maintainer@example.com").first
        ).to_be_visible()


@pytest.mark.parametrize(
    ("field", "submitted", "expected"),
    [
        ("organisation", "https://github.com/orgs/Acme/", "Acme"),
        ("public_url", "janitor.example/webhook", "https://janitor.example"),
        ("github", "GitHub.com", "https://api.github.com"),
        ("github", "https://acme.ghe.com/acme", "https://api.acme.ghe.com"),
        ("github", "git.example/api/v3/", "https://git.example/api/v3"),
    ],
)
def test_app_form_normalizes_pasted_urls(field, submitted, expected):
    assert getattr(AppForm(**{field: submitted}), field) == expected


@pytest.mark.parametrize(
    "url",
    [
        "localhost:3000",
        "http://LOCALHOST./webhook",
        "http://janitor.localhost",
        "http://127.0.0.1:3000",
        "http://127.1",
        "http://[::1]:3000",
        "http://0.0.0.0:3000",
    ],
)
def test_app_form_rejects_loopback_public_url(url):
    with pytest.raises(ValidationError, match="localhost address"):
        AppForm(public_url=url)


@pytest.mark.parametrize(
    ("submitted", "expected"),
    [
        ({"key": "new"}, ("https://stored.example", "new", "stored-model")),
        ({"model": "other"}, ("https://stored.example", "old", "other")),
        ({"url": "https://stored.example/"}, ("https://stored.example", "old", None)),
        ({"url": "https://other.example"}, ("https://other.example", None, None)),
        ({"url": "https://api.openai.com", "key": "new"}, ("https://api.openai.com", "new", None)),
    ],
)
def test_model_form_keeps_stored_values_for_the_same_url_only(submitted, expected):
    stored = {
        "JANITOR_MODEL_URL": "https://stored.example",
        "JANITOR_MODEL_KEY": "old",
        "JANITOR_MODEL": "stored-model",
    }

    assert ModelForm(**submitted).build_model_variables(stored, None) == dict(
        zip(stored, expected, strict=True)
    )


async def test_setup_with_only_a_new_key_keeps_url_and_model(start_unconfigured_service):
    service = await start_unconfigured_service()
    headers = {"authorization": f"Bearer {service.key}"}

    async with httpx.AsyncClient(base_url=service.url, headers=headers, trust_env=False) as client:
        await client.post(
            "/setup/key", data={"key": "old", "url": service.model.url, "model": "own-model"}
        )
        await client.post("/setup/key", data={"key": "new", "url": "", "model": ""})

    stored = json.loads((service.state / "credentials.json").read_text())
    assert stored == {
        "JANITOR_MODEL_KEY": "new",
        "JANITOR_MODEL_URL": service.model.url,
        "JANITOR_MODEL": "own-model",
    }
