"""The steps of /setup: register the App, install it, configure the model and run the checks."""

import asyncio
import os
import secrets
from contextlib import suppress
from typing import ClassVar

import httpx
from pydantic import Field

from app.agents.gateway.upstream import ApiKey
from app.agents.login import DeviceCode, create_service_login
from app.agents.providers import resolve_upstream
from app.core.bot import BotRegistry
from app.core.errors import JanitorError
from app.core.model import Model
from app.core.record import Record
from app.diagnostics.check_result import DiagnosticResult
from app.diagnostics.doctor import run_service_diagnostics
from app.diagnostics.model_key_check import check_model_key
from app.diagnostics.report import DiagnosticReport
from app.github.app import GitHubApp
from app.github.errors import GitHubUnavailableError
from app.github.models import AppIdentity
from app.github.registration import AppRegistration, exchange_manifest_code
from app.jobs.ingest.missed_deliveries import enqueue_installation_checks
from app.service.service import Service
from app.service.setup_forms import MAX_APP_NAME_LENGTH, AppForm, ModelForm, is_loopback_url
from app.service.setup_live_check import SetupLiveCheck
from app.settings.credentials import (
    APP_VARIABLES,
    MODEL_KEY_VARIABLES,
    MODEL_VARIABLES,
    CredentialStore,
)
from app.settings.sections.service import DEFAULT_PROFILE
from app.store.queries.records import RecordStore
from app.system.tasks import cancel_and_wait

GITHUB_TIMEOUT_SECONDS = 10  # Short, because a person is waiting for the page.


class PendingRegistration(Record):
    """An App registration that awaits GitHub's redirect. Keyed by the flow's `state`."""

    KIND: ClassVar[str] = "pending app"

    registration: AppRegistration


class SetupProgress(Model):
    app: AppIdentity | None = None
    accounts: tuple[str, ...] = ()  # The accounts on which the App is installed.
    # Why the configured App's details could not be read.
    app_error: str = Field(default="", alias="trouble")
    model: str = ""  # Describes the default profile's credential. Empty if it has none.
    device: DeviceCode | None = None
    login_error: str = Field(default="", alias="login_trouble")


class SetupWizard:
    def __init__(self, registry: BotRegistry, service: Service) -> None:
        self.environment = service.environment
        self.credentials = CredentialStore(service.environment)
        self.live_check = SetupLiveCheck(registry, service)
        self._registry = registry
        self._service = service
        self._records = RecordStore(service.database, RecordStore.SERVICE_ID)
        self._connect_lock = asyncio.Lock()
        self._login = create_service_login(service.environment.state_dir, os.environ)
        self._login_task: asyncio.Task[None] | None = None
        self._device_code: DeviceCode | None = None
        self._login_error = ""

    @property
    def overriding_key_variable(self) -> str | None:
        """The environment variable, if any, that overrides a key or login from /setup."""
        return next(filter(self.credentials.is_set_in_environment, MODEL_KEY_VARIABLES), None)

    @property
    def is_logging_in(self) -> bool:
        return self._login_task is not None and not self._login_task.done()

    async def get_progress(self) -> SetupProgress:
        progress = SetupProgress(
            model=self._describe_model_access(),
            device=self._device_code,
            login_error=self._login_error,
        )
        if not self.environment.app_id:
            return progress
        try:
            app = await self._get_connected_app()
            async with asyncio.timeout(GITHUB_TIMEOUT_SECONDS):
                identity = await app.get_identity()
                installations = await app.list_installations()
        except (JanitorError, TimeoutError) as error:
            return progress.replace(
                app_error=str(error) or "GitHub does not respond. Try again soon."
            )
        accounts = tuple(installation.account.login for installation in installations)
        return progress.replace(app=identity, accounts=accounts)

    async def begin_registration(self, form: AppForm, origin: str) -> tuple[AppRegistration, str]:
        """Return the registration to post to GitHub, and the `state` that GitHub must send back."""
        self._require_no_app()
        if self.credentials.is_set_in_environment("JANITOR_WEBHOOK_SECRET"):
            raise JanitorError(
                "JANITOR_WEBHOOK_SECRET is set, and would override the secret that GitHub makes "
                "for the App.",
                "Unset it and start Janitor again.",
            )
        if self.environment.public_url and is_loopback_url(self.environment.public_url):
            raise JanitorError(
                f"JANITOR_PUBLIC_URL is {self.environment.public_url}, and GitHub does not accept "
                "a localhost address for a webhook.",
                "Unset it to poll GitHub, or set it to the URL of a proxy or tunnel. "
                "Then start Janitor again.",
            )
        api_url = self.environment.github_api_url
        if form.github and not self.credentials.is_set_in_environment("JANITOR_GITHUB_API_URL"):
            api_url = form.github
        # App names are unique on a GitHub host.
        default_name = f"Janitor {secrets.token_hex(2)} {form.organisation or ''}"
        registration = AppRegistration(
            name=form.name or default_name[:MAX_APP_NAME_LENGTH].strip(),
            organisation=form.organisation,
            workflows=form.workflows,
            api_url=api_url,
            public_url=self.environment.public_url or form.public_url,
            origin=origin,
        )
        state = secrets.token_urlsafe(24)
        await self._records.put(PendingRegistration(registration=registration), state)
        return registration, state

    async def finish_registration(self, code: str, state: str) -> None:
        """Exchange `code` for the new App's credentials, and store them."""
        async with self._connect_lock:
            self._require_no_app()
            if not code or not (pending := await self._records.get(PendingRegistration, state)):
                raise JanitorError(
                    "This redirect's `state` or `code` is not from a set-up that was begun here, "
                    "so it was not used.",
                    "Create the App again below.",
                )
            registration = pending.registration
            created_app = await exchange_manifest_code(registration.api_url, code)
            # Without a webhook secret, the service polls.
            secret = created_app.webhook_secret if registration.public_url else None
            values = {
                "JANITOR_APP_ID": str(created_app.id),
                "JANITOR_PRIVATE_KEY": created_app.pem.get_secret_value(),
                "JANITOR_WEBHOOK_SECRET": secret.get_secret_value() if secret else None,
                "JANITOR_GITHUB_API_URL": registration.api_url,
                "JANITOR_PUBLIC_URL": registration.public_url,
            }
            self.credentials.replace_variable_group(APP_VARIABLES, values)
            await self._records.remove(PendingRegistration, state)
            await self._service.operator.record_external_change(f"Created the App {created_app.id}")

    async def enqueue_installation_sync(self) -> None:
        """Read the installations now, because without a webhook no event reports a new one."""
        if app := self._service.app:
            with suppress(GitHubUnavailableError):
                await enqueue_installation_checks(app, self._service.inbox)

    async def store_model_key(self, form: ModelForm) -> None:
        self._require_no_key_override()
        await self._cancel_login()
        self.live_check.discard_finished_report()
        self.credentials.replace_variable_group(
            MODEL_VARIABLES,
            form.build_model_variables(
                self.credentials.read_stored(MODEL_VARIABLES), self._get_url_override()
            ),
        )
        self._login_error = ""
        await self._service.operator.record_external_change("Stored the model's key")

    async def start_login(self) -> None:
        """Start a ChatGPT login. Return once it has a device code or has failed."""
        self._require_no_key_override()
        await self._cancel_login()
        self.live_check.discard_finished_report()
        code_ready = asyncio.Event()
        self._login_task = asyncio.create_task(self._run_login(code_ready))
        await code_ready.wait()

    async def run_checks(self) -> list[DiagnosticResult]:
        report = DiagnosticReport()
        await run_service_diagnostics(
            self._registry, self.environment, self._service.settings, report
        )
        return report.results

    async def check_model(self) -> DiagnosticResult | None:
        """Probe the default profile's provider, without tokens. Return None if it has none yet."""
        profile = self._service.settings.service.get_profile(DEFAULT_PROFILE)
        if not (profile.provider or self._describe_model_access()):
            return None
        return await check_model_key("model", profile, self.environment, local=False)

    async def aclose(self) -> None:
        await self._cancel_login()
        await self.live_check.aclose()

    async def _cancel_login(self) -> None:
        if self._login_task:
            await cancel_and_wait(self._login_task)

    async def _run_login(self, code_ready: asyncio.Event) -> None:
        def set_device_code(code: DeviceCode) -> None:
            self._device_code = code
            code_ready.set()

        self._login_error = ""
        try:
            await self._login.log_in_with_device_code(set_device_code)
            self.credentials.replace_variable_group(
                MODEL_VARIABLES, {}
            )  # A stored key overrides the login.
            await self._service.operator.record_external_change("Logged in to ChatGPT")
        except JanitorError as error:
            self._login_error = str(error)
        finally:
            self._device_code = None
            code_ready.set()

    async def _get_connected_app(self) -> GitHubApp:
        async with self._connect_lock:
            if self._service.app is None:
                await self._service.connect()
        assert self._service.app
        return self._service.app

    def _get_url_override(self) -> str | None:
        return (
            self.environment.model_url
            if self.credentials.is_set_in_environment("JANITOR_MODEL_URL")
            else None
        )

    def _describe_model_access(self) -> str:
        try:
            upstream = resolve_upstream(
                self._service.settings.service.get_profile(DEFAULT_PROFILE),
                self.environment,
                [self._login],
            )
        except JanitorError:
            return ""
        host = httpx.URL(upstream.url).host
        if isinstance(upstream.credential, ApiKey):
            return (
                f"Janitor has a key for {host}."
                if upstream.credential.value
                else f"Janitor uses {host} with no key."
            )
        tokens = self._login.read_tokens()
        return f"Logged in to ChatGPT as {tokens.account_description}." if tokens else ""

    def _require_no_app(self) -> None:
        if self.environment.app_id:
            raise JanitorError(
                "Janitor has its App already, and a code from GitHub works only once.",
                "Continue below.",
            )

    def _require_no_key_override(self) -> None:
        if self.overriding_key_variable:
            raise JanitorError(
                f"{self.overriding_key_variable} is set, and overrides this page.",
                "Unset it and start Janitor again.",
            )
