import socket

import pytest

from app.settings.sections.sandbox import SandboxSettings
from app.workspace.workspace import SetupFailedError
from tests.support.packages import serve_package_index
from tests.support.repositories.projects import ProjectFixture

TESTS = {"test_a.py": "def test_a(): pass"}


async def get_setup_error(tmp_path, files, sandbox):
    async with ProjectFixture(tmp_path, files | TESTS, sandbox) as project:
        with pytest.raises(SetupFailedError) as raised:
            await project.open_workspace(env={"UV_HTTP_RETRIES": "0"})
    return str(raised.value)


async def test_setup_unreachable_index_names_host_and_setting(tmp_path):
    with socket.socket() as reserved:  # It does not listen, so it refuses connections.
        reserved.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{reserved.getsockname()[1]}"
        sandbox = SandboxSettings(
            setup_env={"PIP_INDEX_URL": f"http://{address}/simple"},
            allowed_networks=("127.0.0.1/32",),
        )
        message = await get_setup_error(tmp_path, {"requirements.txt": "six"}, sandbox)
    assert f"The package index is unreachable. Setup could not reach {address}" in message
    assert "`sandbox.setup_env`" in message


@pytest.mark.parametrize(
    ("files", "expected_texts"),
    [
        ({"requirements.txt": "six==99"}, ["does not exist", "no version of six==99"]),
        (
            {"pyproject.toml": '[project]\nname = "a"\nversion = "1"', "uv.lock": "<<<<<<< HEAD"},
            ["The lock file is invalid", "Failed to parse `uv.lock`", "Regenerate"],
        ),
    ],
)
async def test_setup_invalid_dependencies_give_cause_and_output(tmp_path, files, expected_texts):
    with serve_package_index() as index:
        message = await get_setup_error(tmp_path, files, index.build_sandbox_settings())
    for text in expected_texts:
        assert text in message
