import pytest

from app.domain.records.release import ExpectedWorkflows
from bots.release.workflows import predict_workflows


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("on: push", True),
        ("'on': [pull_request, push]", True),
        ("on: create", True),
        ("on:\n  push:\n  pull_request:", True),
        ("on: {push: {paths: ['src/**']}}", True),
        ("on: {push: {branches: ['**']}}", False),
        ("on: {push: {branches-ignore: [wip]}}", False),
        ("on: {push: {branches: [main], tags: ['v*']}}", True),
        ("on: {push: {tags: v*.*.*}}", True),
        ("on: {push: {tags: ['v[0-9]+.[0-9]+.[0-9]+']}}", True),
        ("on: {push: {tags: ['v?1.12.0']}}", True),
        ("on: {push: {tags: ['v?.12.0']}}", False),
        ("on: {push: {tags: ['docs-*']}}", False),
        ("on: {push: {tags: ['**', '!v1.*']}}", False),
        ("on: {push: {tags: ['!v1.*', 'v1.12.*']}}", True),
        ("on: {push: {tags-ignore: ['v*']}}", False),
        ("on: {push: {tags-ignore: ['nightly']}}", True),
        ("on: {push: {tags: ['+', {a: b}]}}", False),
        ("on: {schedule: [{cron: '0 0 * * *'}], workflow_dispatch: {}}", False),
        ("on: [push", False),
        ("on: push\0", False),
        ("- push", False),
        ("", False),
    ],
)
def test_predict_workflows_by_trigger_selects_tag_workflows(text, expected):
    assert bool(predict_workflows({"a.yml": text}, "v1.12.0").on_tag) == expected


@pytest.mark.parametrize(
    ("trigger", "is_prerelease", "expected"),
    [
        ("release", False, True),
        ("{release: {types: [published]}}", True, True),
        ("{release: {types: released}}", False, True),
        ("{release: {types: released}}", True, False),
        ("{release: {types: [created, deleted]}}", False, False),
    ],
)
def test_predict_workflows_by_activity_type_selects_release_workflows(
    trigger, is_prerelease, expected
):
    predicted = predict_workflows(
        {"a.yml": f"on: {trigger}"}, "v1.0.0", is_prerelease=is_prerelease
    )

    assert bool(predicted.on_publication) == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("on: release\npermissions: {contents: write}", True),
        ("on: release\njobs: {a: {steps: [{run: gh release upload $TAG a.zip}]}}", True),
        ("on: release\npermissions: {id-token: write}", False),
        ("on: push\npermissions: {contents: write}", False),
    ],
)
def test_predict_workflows_by_content_detects_upload_after_publication(text, expected):
    assert predict_workflows({"a.yml": text}, "v1.0.0").uploads_after_publication == expected


def test_predict_workflows_with_workflow_run_chain_includes_each_link():
    files = {
        "build.yml": "name: Build\non: push",
        "sign.yml": "name: Sign\non: {workflow_run: {workflows: [Build]}}",
        "upload.yml": "name: Upload\non: {workflow_run: {workflows: [Sign, Upload]}}",
        "docs.yml": "on: {workflow_run: {workflows: [Build], branches: [main]}}",
    }

    expected = ExpectedWorkflows(on_tag=("build.yml",), after_tag_runs=("sign.yml", "upload.yml"))
    assert predict_workflows(files, "v1.0.0") == expected
