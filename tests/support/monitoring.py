"""Reads a service's metrics, health check and log."""

import json

import httpx
from prometheus_client.parser import text_string_to_metric_families


async def fetch_path(scenario, path, *, key=True):
    headers = {"Authorization": f"Bearer {scenario.service.key}"} if key else {}
    # The service uses plain HTTP on loopback, so no certificates are needed.
    async with httpx.AsyncClient(headers=headers, verify=False, timeout=60) as client:
        return await client.get(scenario.service.url + path)


async def fetch_metrics(scenario):
    """Return the samples, keyed by the name without `janitor_` followed by the label values."""
    response = (await fetch_path(scenario, "/metrics")).raise_for_status()
    samples = [
        sample
        for family in text_string_to_metric_families(response.text)
        for sample in family.samples
    ]
    return {
        " ".join([sample.name.removeprefix("janitor_"), *sample.labels.values()]): sample.value
        for sample in samples
    }


async def fetch_health_problems(scenario):
    response = await fetch_path(scenario, "/healthz", key=False)
    problems = response.json().get("problems", [])
    assert response.status_code == (503 if problems else 200)
    return problems


def parse_log_lines(log):
    return [json.loads(line) for line in log.splitlines()]
