import pytest

from app.domain.ci.workflow_triggers import find_unskippable_workflows

CHECKOUT = "uses: actions/checkout@v5"
HEAD_CHECKOUT = (
    "{uses: actions/checkout@v5, with: {ref: '${{ github.event.pull_request.head.sha }}'}}"
)
HEAD_LABELER = "{uses: actions/labeler@v5, env: {BRANCH: '${{ github.head_ref }}'}}"


def render_workflow(events, step):
    return f"on: {events}\njobs:\n  test:\n    steps:\n      - {step}\n"


@pytest.mark.parametrize(
    ("events", "step", "is_unskippable"),
    [
        ("[push, pull_request]", HEAD_CHECKOUT, False),
        ("pull_request_target", HEAD_CHECKOUT, True),
        ("[push, pull_request_target]", "run: gh pr checkout 1 && make", True),
        ("{pull_request_target: {types: [labeled]}}", "run: git fetch origin pull/1/head", True),
        ("pull_request_target", "uses: ./.github/actions/build", True),
        ("pull_request_target", "uses: acme/ci/.github/workflows/test.yml@v1", True),
        ("pull_request_target", CHECKOUT, False),
        ("pull_request_target", HEAD_LABELER, False),
        ("{pull_request_target: {types: [closed]}}", HEAD_CHECKOUT, False),
        ("create", CHECKOUT, True),
        ("pull_request_review", CHECKOUT, True),
        ("pull_request_review", "run: echo reviewed", False),
        ("issue_comment", "run: gh pr checkout 1", True),
        ("workflow_run", HEAD_CHECKOUT, False),
        ("[unclosed", HEAD_CHECKOUT, False),
    ],
)
def test_find_unskippable_workflows_by_event_and_step(events, step, is_unskippable):
    paths = find_unskippable_workflows({"ci.yml": render_workflow(events, step)})

    assert paths == (["ci.yml"] if is_unskippable else [])


def test_find_unskippable_workflows_includes_workflow_chained_to_started_one():
    files = {
        "label.yml": render_workflow("pull_request_target", HEAD_LABELER),
        "test.yml": render_workflow("workflow_run", HEAD_CHECKOUT),
    }

    assert find_unskippable_workflows(files) == ["test.yml"]
