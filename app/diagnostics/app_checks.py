"""The doctor's read-only checks of the GitHub App."""

from collections.abc import Sequence

from app.core.errors import JanitorError
from app.diagnostics.check_result import DiagnosticResult
from app.github import permissions
from app.github.app import GitHubApp
from app.github.client import GitHubClient, RateLimitState, create_http_client
from app.github.errors import GitHubUnavailableError
from app.github.models import LoggedDelivery
from app.github.tokens import AppJwt
from app.settings.environment import Environment
from app.text.formatting import format_count

APP_KEY_CHECK = "app key"
PERMISSIONS_CHECK = "permissions"
EVENTS_CHECK = "events"
INSTALLATIONS_CHECK = "installations"
WEBHOOK_SECRET_CHECK = "webhook secret"
SETTINGS_PAGE = "in the App's settings, under Permissions & events"


async def check_github_app(environment: Environment) -> list[DiagnosticResult]:
    if not (environment.app_id or environment.private_key):
        return [
            DiagnosticResult.create_unknown(
                APP_KEY_CHECK,
                "No GitHub App is set. Local runs need none.",
                "For the service, run `janitor serve` and open /setup.",
            )
        ]
    if not (environment.app_id and environment.private_key):
        key_result = DiagnosticResult.create_failed(
            APP_KEY_CHECK,
            f"The App has no {'key' if environment.app_id else 'id'}.",
            "Set both JANITOR_APP_ID and JANITOR_PRIVATE_KEY.",
        )
    else:
        try:
            return await _check_with_github(
                environment, environment.app_id, environment.private_key.get_secret_value()
            )
        except GitHubUnavailableError as outage:
            key_result = DiagnosticResult.create_unknown(
                APP_KEY_CHECK, outage.cause, "Check the network and JANITOR_GITHUB_API_URL."
            )
        except JanitorError as error:
            key_result = DiagnosticResult.from_error(APP_KEY_CHECK, error)
    blocked_results = (
        DiagnosticResult.create_blocked(name, "the App's key")
        for name in (PERMISSIONS_CHECK, EVENTS_CHECK, INSTALLATIONS_CHECK)
    )
    return [key_result, *blocked_results, _check_webhook_secret(environment, None)]


async def _check_with_github(
    environment: Environment, app_id: str, key: str
) -> list[DiagnosticResult]:
    async with create_http_client() as http:
        app = GitHubApp(http, environment.github_api_url, app_id, key)
        app_client = GitHubClient(
            http,
            environment.github_api_url,
            AppJwt(app_id, key),
            RateLimitState(),
            is_idempotent=True,
        )
        identity = await app.get_identity()
        app_permissions = await permissions.fetch_app_permissions(app_client)
        installations = await permissions.list_installation_permissions(app_client)
        try:
            delivery = await anext(app.iter_deliveries(), None)
        except JanitorError:  # An App whose webhook is disabled has no delivery log.
            delivery = None
    if environment.webhook_secret:
        remedy = f"Subscribe to them {SETTINGS_PAGE}."
        events_result = _check_missing_grants(EVENTS_CHECK, app_permissions.missing_events, remedy)
    else:
        events_result = DiagnosticResult.create_passed(EVENTS_CHECK, "Polling needs none.")
    return [
        DiagnosticResult.create_passed(
            APP_KEY_CHECK, f"Signed in as {identity.slug}, which belongs to {identity.owner.login}."
        ),
        _check_missing_grants(
            PERMISSIONS_CHECK, app_permissions.missing_permissions, f"Grant them {SETTINGS_PAGE}."
        ),
        events_result,
        _check_installations(
            app_permissions,
            installations,
            environment.allowed_owners or (identity.owner.login.lower(),),
        ),
        _check_webhook_secret(environment, delivery),
    ]


def _check_missing_grants(name: str, missing: Sequence[str], remedy: str) -> DiagnosticResult:
    if missing:
        return DiagnosticResult.create_failed(name, f"The App lacks {', '.join(missing)}.", remedy)
    return DiagnosticResult.create_passed(
        name, "The App has all permissions and events in app.yml."
    )


def _check_installations(
    app: permissions.AppPermissions,
    installations: Sequence[permissions.InstallationPermissions],
    owners: Sequence[str],
) -> DiagnosticResult:
    served = [
        installation
        for installation in installations
        if installation.account.login.lower() in owners
    ]
    if not served:
        remedy = "Install it there, or list its installations' owners in JANITOR_ALLOWED_OWNERS."
        return DiagnosticResult.create_failed(
            INSTALLATIONS_CHECK, f"The App is not installed for {' or '.join(owners)}.", remedy
        )
    not_requested = {*app.missing_permissions, *app.missing_events}
    problems = []
    settings_urls = []
    for installation in served:
        pending = [
            grant
            for grant in (*installation.missing_permissions, *installation.missing_events)
            if grant not in not_requested
        ]
        if installation.suspended_at or pending:
            problem = (
                "has suspended the App"
                if installation.suspended_at
                else f"has not accepted {', '.join(pending)}"
            )
            problems.append(f"{installation.account.login} {problem}.")
            settings_urls.append(installation.html_url)
    if problems:
        return DiagnosticResult.create_failed(
            INSTALLATIONS_CHECK,
            " ".join(problems),
            f"An owner can fix this at {' and '.join(settings_urls)}",
        )
    ignored_count = len(installations) - len(served)
    ignored_note = (
        f" Ignored, because JANITOR_ALLOWED_OWNERS omits them: {ignored_count:,} more."
        if ignored_count
        else ""
    )
    return DiagnosticResult.create_passed(
        INSTALLATIONS_CHECK,
        f"{format_count(len(served), 'installation')}, with no pending "
        f"permission request.{ignored_note}",
    )


def _check_webhook_secret(
    environment: Environment, latest: LoggedDelivery | None
) -> DiagnosticResult:
    """Check the signature status of the `latest` delivery, since GitHub never shows the secret."""
    remedy = (
        "Give the service, as JANITOR_WEBHOOK_SECRET, the secret that is in the App's settings."
    )
    if not environment.webhook_secret:
        return DiagnosticResult.create_passed(
            WEBHOOK_SECRET_CHECK,
            "None is set, so Janitor rejects webhook deliveries, and is polling GitHub instead.",
        )
    if latest is None:
        return DiagnosticResult.create_unknown(
            WEBHOOK_SECRET_CHECK, "It is set. Only a delivery can show whether it is the App's."
        )
    description = f"The latest delivery, at {latest.delivered_at:%Y-%m-%d %H:%M} UTC,"
    if latest.status_code == 401:
        return DiagnosticResult.create_failed(
            WEBHOOK_SECRET_CHECK, f"{description} was rejected for an invalid signature.", remedy
        )
    if latest.status_code == 202:
        return DiagnosticResult.create_passed(WEBHOOK_SECRET_CHECK, f"{description} was accepted.")
    return DiagnosticResult.create_unknown(
        WEBHOOK_SECRET_CHECK,
        f"{description} was not accepted by the service.",
        "Start it, and check the App's webhook URL.",
    )
