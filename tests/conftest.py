import ssl
import subprocess
from contextlib import AsyncExitStack, closing

import pytest

pytest.register_assert_rewrite("tests.support")

SLOWEST_FIRST = (
    "faults",
    "cluster",
    "cli",
    "bots",
    "e2e",
    "verification",
    "web",
    "workspace",
    "agents",
)


def pytest_addoption(parser):
    parser.addoption(
        "--workers", type=int, help="Run the shared service on PostgreSQL with this many workers."
    )
    parser.addoption("--fuzz-rounds", type=int, default=100, help="Mangled inputs for each parser.")


def pytest_collection_modifyitems(items):
    """Schedule slow directories first, to balance the workers' load."""
    rank = {name: index for index, name in enumerate(SLOWEST_FIRST)}
    items.sort(key=lambda item: rank.get(item.nodeid.split("/")[1], len(rank)))


@pytest.fixture(scope="session")
async def harness(request, tmp_path_factory):
    from tests.support.scenario import start_harness

    workers = request.config.getoption("--workers")
    cluster = (
        {"database_url": request.getfixturevalue("postgres").create_database(), "workers": workers}
        if workers
        else {}
    )
    async with start_harness(tmp_path_factory.mktemp("stage"), **cluster) as harness:
        yield harness


@pytest.fixture
async def scenario(harness):
    """A scenario on the service that this worker's tests share."""
    async with harness.start_scenario() as scenario:
        yield scenario


@pytest.fixture
async def start_isolated_scenario(tmp_path):
    """Starts a service for one test, which can configure, restart or kill it."""
    from tests.support.scenario import start_harness

    async with AsyncExitStack() as stack:

        async def start(*arguments, **options):
            harness = await stack.enter_async_context(
                start_harness(tmp_path, *arguments, forked=True, **options)
            )
            return await stack.enter_async_context(harness.start_scenario())

        yield start


@pytest.fixture(scope="session")
def postgres():
    """Shared, so a test that stops it must start it again."""
    from tests.support.postgres import PostgresServer

    with PostgresServer() as server:
        yield server


@pytest.fixture
def postgres_url(postgres):
    return postgres.create_database()


@pytest.fixture(params=["sqlite", "postgres"])
def database_url(request, tmp_path):
    """The URL of an empty database, parametrized by backend."""
    return (
        request.getfixturevalue("postgres_url")
        if request.param == "postgres"
        else f"sqlite:///{tmp_path}/janitor.db"
    )


@pytest.fixture
def database(database_url):
    from app.store.database import Database

    with closing(Database(database_url)) as database:
        database.schema.migrate()
        yield database


@pytest.fixture(scope="session")
async def browser():
    from tests.support.browser import launch_chromium

    async with launch_chromium() as browser:
        yield browser


@pytest.fixture
async def tab(browser):
    """A Playwright page. A console error, uncaught exception or CSP violation fails the test."""
    from tests.support.browser import open_monitored_tab

    async with open_monitored_tab(browser) as tab:
        yield tab


@pytest.fixture
def server_tls(tmp_path):
    """A server's TLS context for 127.0.0.1, and the file of its self-signed certificate."""
    certificate = tmp_path / "certificate.pem"
    key = tmp_path / "key.pem"
    command = (
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=index "
        f"-addext subjectAltName=IP:127.0.0.1 -keyout {key} -out {certificate}"
    )
    subprocess.run(command.split(), check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    return context, certificate
