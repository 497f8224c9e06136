"""Start-up errors of `janitor serve` name the problem and its remedy."""

import pytest
from cryptography.hazmat.primitives.asymmetric import rsa

from app.core.errors import JanitorError
from app.demo.github.credentials import to_pem
from app.demo.service_process import ServiceProcess


def generate_private_key_pem():
    return to_pem(rsa.generate_private_key(65537, 2048))


@pytest.mark.parametrize(
    ("config", "variables", "expected_message"),
    [
        ({}, lambda: {"JANITOR_PRIVATE_KEY": "not a key"}, "JANITOR_PRIVATE_KEY"),
        (
            {},
            lambda: {"JANITOR_PRIVATE_KEY": generate_private_key_pem()},
            "belongs to the App in JANITOR_APP_ID",
        ),
        ({}, lambda: {"JANITOR_APP_ID": ""}, "both JANITOR_APP_ID and JANITOR_PRIVATE_KEY"),
        ({"max_wokers": 2}, dict, "Did you mean `max_workers`?"),
        ({"sandbox": {"toolchains": ["/no/such/toolchain"]}}, dict, "/no/such/toolchain"),
    ],
)
async def test_serve_with_invalid_configuration_exits_with_one_line(
    harness, tmp_path, config, variables, expected_message
):
    service = ServiceProcess(
        harness.service.github, harness.service.model, tmp_path, config, variables()
    )

    with pytest.raises(JanitorError):
        await service.start()

    assert service.process.returncode == 2
    [line] = service.log.read_text().splitlines()
    assert expected_message in line


async def test_serve_on_locked_state_directory_fails(harness, tmp_path):
    service = ServiceProcess(harness.service.github, harness.service.model, tmp_path)
    service.state = harness.service.state

    with pytest.raises(JanitorError, match="Another Janitor is using"):
        await service.start()
