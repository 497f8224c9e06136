import socket

import pytest
from starlette.responses import JSONResponse

from app.demo.server import serve_on_loopback
from app.diagnostics.model_key_check import check_model_key
from app.settings.environment import Environment
from app.settings.sections.agents import AgentProfile


async def check_url(tmp_path, url, model="coder"):
    environment = Environment.load({"JANITOR_STATE_DIR": str(tmp_path)})
    profile = AgentProfile(url=url, model=model)
    return await check_model_key("model key", profile, environment, local=False)


async def test_check_model_key_with_refused_connection_fails(tmp_path):
    with socket.socket() as unused_socket:
        unused_socket.bind(("127.0.0.1", 0))
        host = f"127.0.0.1:{unused_socket.getsockname()[1]}"
        result = await check_url(tmp_path, f"http://user:password@{host}")

    assert result.status == "failed"
    assert result.detail.startswith(f"{host}: The connection to the model failed")


async def test_check_model_key_with_invalid_port_fails(tmp_path):
    result = await check_url(tmp_path, "http://127.0.0.1:port")

    assert result.status == "failed"
    assert "invalid host or port" in result.detail


@pytest.mark.parametrize(
    ("status", "model", "expected_status", "expected_detail"),
    [
        (503, "coder", "failed", "Loading model"),
        (401, "coder", "failed", "asks for a key"),
        (404, "coder", "unknown", "Only a run shows"),
        (200, None, "unknown", "No model is named"),
    ],
)
async def test_check_model_key_interprets_model_listing(
    tmp_path, status, model, expected_status, expected_detail
):
    async with serve_on_loopback(JSONResponse({"message": "Loading model"}, status)) as url:
        result = await check_url(tmp_path, url, model)

    assert result.status == expected_status
    assert expected_detail in result.detail
