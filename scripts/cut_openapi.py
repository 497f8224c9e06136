"""Reduces the GitHub OpenAPI description to JSON Schemas of the simulated operations.

Run it after adding a route:

    npm pack @octokit/openapi@24.0.0
    python scripts/cut_openapi.py octokit-openapi-24.0.0.tgz
"""

import json
import sys
import tarfile
from pathlib import Path
from typing import Any

from app.demo.github.routes import REST_ROUTES

SUPPORT = Path(__file__).parent.parent / "tests" / "support"
RETAINED_KEYWORDS = {
    "type",
    "enum",
    "required",
    "pattern",
    "minimum",
    "maximum",
    "minLength",
    "maxLength",
    "minItems",
    "maxItems",
}

Json = dict[str, Any]


class SchemaExtractor:
    def __init__(self, description: Json) -> None:
        self.components = description["components"]
        self.definitions: Json = {}

    def extract_operation(self, operation: Json) -> Json:
        parameters = map(self.resolve_reference, operation.get("parameters", []))
        answers = {
            status: self.get_body_schema(self.resolve_reference(answer))
            for status, answer in operation["responses"].items()
        }
        request = self.get_body_schema(operation.get("requestBody", {}))
        return {
            "query": {
                item["name"]: self.extract_schema(item["schema"])
                for item in parameters
                if item["in"] == "query"
            },
            "request": request and self.extract_schema(request, closed=True),
            "responses": {
                status: body and self.extract_schema(body)
                for status, body in answers.items()
                if status < "300"
            },
        }

    def resolve_reference(self, item: Json) -> Json:
        if "$ref" not in item:
            return item
        *_, section, name = item["$ref"].split("/")
        return self.components[section][name]

    def get_body_schema(self, message: Json) -> Json | None:
        return message.get("content", {}).get("application/json", {}).get("schema")

    def extract_schema(self, source: Json, *, closed: bool = False) -> Json:
        """`closed` forbids unknown keys, which GitHub ignores, so that a misspelt one is caught."""
        if "$ref" in source:
            return (
                self.extract_schema(self.resolve_reference(source), closed=True)
                if closed
                else self.add_definition(source)
            )
        cut = {key: value for key, value in source.items() if key in RETAINED_KEYWORDS}
        if "properties" in source:
            cut["properties"] = {
                name: self.extract_schema(item, closed=closed)
                for name, item in source["properties"].items()
            }
            if closed and source.get("type") == "object":
                cut["additionalProperties"] = False
        for key in ("items", "additionalProperties"):
            if isinstance(source.get(key), dict):
                cut[key] = self.extract_schema(source[key], closed=closed)
        # The alternatives of GitHub's `oneOf` often overlap, so any one of them will do.
        for key, name in (("allOf", "allOf"), ("anyOf", "anyOf"), ("oneOf", "anyOf")):
            if key in source:
                cut[name] = [self.extract_schema(item, closed=closed) for item in source[key]]
        return self.make_nullable(cut) if source.get("nullable") else cut

    def make_nullable(self, schema: Json) -> Json:
        if "type" in schema and not schema.keys() & {"enum", "allOf", "anyOf"}:
            return schema | {"type": [schema["type"], "null"]}
        return {"anyOf": [{"type": "null"}, schema]}

    def add_definition(self, source: Json) -> Json:
        name = source["$ref"].rpartition("/")[2]
        if name not in self.definitions:
            self.definitions[name] = {}  # a schema may refer to itself
            self.definitions[name] = self.extract_schema(self.resolve_reference(source))
        return {"$ref": f"#/$defs/{name}"}


def correct_schemas(schemas: Json) -> None:
    """Where the description forbids what GitHub is known to send."""
    account = schemas["installation"]["properties"]["account"]
    account["anyOf"] = account.pop("allOf")  # a user or an enterprise, never both
    schemas["pull-request-review-comment"]["properties"]["line"]["nullable"] = (
        True  # an outdated comment
    )
    for name in ("pull-request", "pull-request-simple"):
        properties = schemas[name]["properties"]
        head = properties["head"]["properties"]
        head["repo"] = {"allOf": [head["repo"]], "nullable": True}  # a deleted fork
        properties["labels"]["items"]["properties"]["description"]["nullable"] = True


def main(package: str) -> None:
    with tarfile.open(package) as archive:
        description = json.load(archive.extractfile("package/generated/api.github.com.json"))
        licence = archive.extractfile("package/LICENSE").read().decode()
    correct_schemas(description["components"]["schemas"])
    known = {
        item["operationId"]: item
        for path in description["paths"].values()
        for item in path.values()
    }
    extractor = SchemaExtractor(description)
    operations = {
        route.operation: extractor.extract_operation(known[route.operation])
        for route in REST_ROUTES
    }
    cut = json.dumps(
        {"operations": operations, "$defs": extractor.definitions},
        separators=(",", ":"),
        sort_keys=True,
    )
    (SUPPORT / "openapi.json").write_text(cut + "\n")
    (SUPPORT / "openapi.LICENSE").write_text(
        f"openapi.json is cut from the npm package @octokit/openapi.\n\n{licence}"
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
