"""Validates the simulator's requests and responses against GitHub's OpenAPI description.

Use it as `SimulatedGitHub(observer=find_openapi_violations)`.
"""

import json
from functools import cache
from pathlib import Path

from jsonschema_rs import Draft202012Validator

from app.demo.github import RecordedExchange


def find_openapi_violations(exchange: RecordedExchange) -> list[str]:
    if exchange.is_git or exchange.operation in ("graphql", "unknown"):
        return []
    operation = _load_description()["operations"].get(exchange.operation)
    if operation is None:
        return [f"{exchange.operation} is not in openapi.json: run scripts/cut_openapi.py."]
    violations = []
    for name, value in exchange.query.items():
        if name not in operation["query"]:
            violations.append(f"GitHub has no query parameter {name!r}")
        elif value not in operation["query"][name].get("enum", [value]):
            violations.append(f"GitHub does not take {name}={value}")
    if exchange.request is not None and operation["request"]:
        violations += _validate_instance(exchange.request, exchange.operation, "request")
    status = str(exchange.status)
    if status.startswith("2"):
        if status not in operation["responses"]:
            violations.append("GitHub does not respond with this status")
        elif operation["responses"][status] and not isinstance(exchange.response, bytes):
            violations += _validate_instance(
                exchange.response, exchange.operation, "responses", status
            )
    return [f"{exchange}: {problem}" for problem in violations]


def _validate_instance(instance, *schema_path):
    errors = _get_validator(*schema_path).iter_errors(instance)
    return [
        f"{schema_path[1]} {'.'.join(map(str, ['$', *error.instance_path]))}: "
        f"{error.message[-300:]}"
        for error in errors
    ]


@cache
def _load_description():
    return json.loads(Path(__file__).with_suffix(".json").read_bytes())


@cache
def _get_validator(*schema_path):
    schema = _load_description()["operations"]
    for key in schema_path:
        schema = schema[key]
    return Draft202012Validator(schema | {"$defs": _load_description()["$defs"]})
