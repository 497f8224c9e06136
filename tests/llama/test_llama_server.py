"""Real Codex against a real llama.cpp. `make llama-test` installs it and runs these tests.

The model is too weak to pass, so they check the protocol, the token counts and the message.
"""

import asyncio
import json
import os
import re
import socket
from dataclasses import dataclass
from pathlib import Path

import httpx
import pytest
from prometheus_client.parser import text_string_to_metric_families
from tenacity import AsyncRetrying, stop_after_delay, wait_fixed

from tests.support.agents import TOOLS_DIRECTORY
from tests.support.repositories.git import write_files
from tests.support.scripts.reviews import BUGGY_CART, PROJECT

pytest_plugins = ["tests.support.terminal"]

LLAMA_DIRECTORY = Path(os.getenv("LLAMA_DIRECTORY") or TOOLS_DIRECTORY / "llama")
API_KEY = "llama-test-dummy-key"
MODEL_NAME = "smollm2"
STARTUP_TIMEOUT_SECONDS = 300
INVALID_ANSWER_MESSAGE = "The agent's answer was not valid, even after a correction"


@dataclass
class LlamaServer:
    client: httpx.AsyncClient

    async def fetch_token_counts(self):
        """Return the uncached prompt tokens and the generated tokens since the server started."""
        response = (await self.client.get("/metrics")).raise_for_status()
        samples = {
            sample.name: int(sample.value)
            for family in text_string_to_metric_families(response.text)
            for sample in family.samples
        }
        return samples["llamacpp:prompt_tokens_total"], samples["llamacpp:tokens_predicted_total"]

    async def run_janitor(self, shell, *arguments):
        """Return the command's result, and the input and output tokens that the server counted."""
        profile = {"provider": "llama.cpp", "url": str(self.client.base_url), "model": MODEL_NAME}
        config = shell.write_config(agents={"default": profile})
        input_before, output_before = await self.fetch_token_counts()
        result = await shell.run(*arguments, *config, "--json", LLAMA_API_KEY=API_KEY)
        input_after, output_after = await self.fetch_token_counts()
        return result, input_after - input_before, output_after - output_before


@pytest.fixture(scope="module")
async def llama():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    process = await asyncio.create_subprocess_exec(
        LLAMA_DIRECTORY / "server/bin/llama-server",
        *("--model", LLAMA_DIRECTORY / "model.gguf", "--alias", MODEL_NAME, "--ctx-size", "32768"),
        *("--host", "127.0.0.1", "--port", str(port), "--metrics"),
        *("--threads", "1", "--parallel", "1", "--temp", "0", "--n-predict", "48"),
        env={"LLAMA_API_KEY": API_KEY, "OMP_NUM_THREADS": "1", "MKL_NUM_THREADS": "1"},
    )
    try:
        async with httpx.AsyncClient(
            base_url=f"http://127.0.0.1:{port}",
            headers={"authorization": f"Bearer {API_KEY}"},
            timeout=60,
            trust_env=False,
        ) as client:
            server = LlamaServer(client)
            retrying = AsyncRetrying(
                stop=stop_after_delay(STARTUP_TIMEOUT_SECONDS), wait=wait_fixed(0.5), reraise=True
            )
            await retrying(server.fetch_token_counts)
            yield server
    finally:
        process.kill()
        await process.wait()


async def test_live_doctor_with_weak_model_reports_cause_and_exact_tokens(shell, llama):
    result, input_tokens, output_tokens = await llama.run_janitor(
        shell, "doctor", "--live", "--timeout", "1100"
    )

    failures = [check for check in json.loads(result.out)["checks"] if check["status"] == "failed"]
    [turn] = failures
    assert (result.code, turn["name"]) == (1, "model turn")
    assert re.match(f"{INVALID_ANSWER_MESSAGE}|The model answered without", turn["detail"])
    assert "more capable model" in turn["cure"]
    assert min(input_tokens, output_tokens) > 0
    assert re.search(
        rf"Model `{MODEL_NAME}`, .*: {input_tokens:,} input, [\d,]+ cached "
        rf"and {output_tokens:,} output tokens;",
        turn["detail"],
    )
    assert API_KEY not in result.out + result.err


async def test_review_with_weak_model_fails_with_exact_tokens(shell, llama):
    repo = shell.create_checkout(PROJECT)
    write_files(repo.path, {"cart.py": BUGGY_CART})

    result, input_tokens, output_tokens = await llama.run_janitor(shell, "review")

    document = json.loads(result.out)
    usage = document["cost"]["usage"]
    assert (result.code, document["verdict"]) == (2, "failed")
    assert INVALID_ANSWER_MESSAGE in document["headline"]
    assert "more capable model" in document["next_step"]
    assert min(input_tokens, output_tokens) > 0
    assert (usage["input"], usage["output"], usage["estimated"]) == (input_tokens, output_tokens, 0)
