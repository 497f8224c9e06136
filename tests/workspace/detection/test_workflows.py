from textwrap import dedent

import pytest

from app.workspace.detection.files import ProjectFiles
from app.workspace.detection.workflows import read_workflows

WORKFLOW_PATH = ".github/workflows/ci.yml"


def read_jobs(jobs, trigger="push", **other_files):
    text = f"on: {trigger}\nenv: {{TZ: UTC}}\njobs:\n{dedent(jobs)}".replace("\ntest:", "\n test:")
    files = {WORKFLOW_PATH: text, **other_files}
    return read_workflows(ProjectFiles(files, files))


def test_read_workflows_resolves_directories_and_env():
    workflows = read_jobs("""
        test:
          defaults: {run: {working-directory: ./web/}}
          env: {TOKEN: "${{ secrets.TOKEN }}", MODE: job}
          steps:
            - run: npm test
              env: {MODE: step}
            - {run: pytest, working-directory: .}
    """)
    assert [(step.run, step.directory, step.env) for step in workflows.steps] == [
        ("npm test", "web", {"TZ": "UTC", "MODE": "step"}),
        ("pytest", "", {"TZ": "UTC", "MODE": "job"}),
    ]


def test_read_workflows_expands_matrix_for_linux():
    workflows = read_jobs("""
        test:
          runs-on: ${{ matrix.os }}
          strategy:
            matrix:
              os: [ubuntu-latest]
              python: [3.9, 3.10, 3.11]
              exclude: [{python: 3.11}]
              include: [{os: windows-latest, python: 3.8}, {os: ubuntu-24.04, python: 3.13}]
          steps:
            - {uses: Actions/setup-python@v6, with: {python-version: "${{ matrix.python }}"}}
    """)
    versions = workflows.list_input_values("actions/setup-python", "python-version")
    assert versions == ["3.9", "3.10", "3.13"]


def test_read_workflows_follows_local_action():
    action = """
        inputs: {node: {default: 20}, manager: {default: pnpm}}
        runs:
          steps:
            - {uses: actions/setup-node@v5, with: {node-version: "${{ inputs.node }}"}}
            - run: ${{ inputs.manager }} install
    """
    workflows = read_jobs(
        "\ntest: {steps: [{uses: ./.github/actions/setup, with: {node: 22}}]}",
        **{".github/actions/setup/action.yml": dedent(action)},
    )
    assert workflows.list_input_values("actions/setup-node", "node-version") == ["22"]
    assert [step.run for step in workflows.steps] == ["pnpm install"]


def test_workflow_step_commands_join_lines_and_omit_expressions():
    [step] = read_jobs("""
        test:
          steps:
            - run: |
                # Install.
                pip install \\
                  pytest
                echo ${{ github.event.issue.title }}
    """).steps
    assert step.commands == ["pip install pytest"]


@pytest.mark.parametrize(
    ("trigger", "expected_count"),
    [
        ("[pull_request]", 1),
        ("{push: {branches: [main]}}", 1),
        ("{push: {tags: [v*]}}", 0),
        ("workflow_dispatch", 0),
    ],
)
def test_read_workflows_keeps_only_ci_triggers(trigger, expected_count):
    assert len(read_jobs("\ntest: {steps: [{run: make}]}", trigger).steps) == expected_count


@pytest.mark.parametrize(
    "job", ["3", "{steps: 3}", "{steps: [3, {run: [a]}]}", "{strategy: {matrix: {include: [a]}}}"]
)
def test_read_workflows_ignores_values_of_wrong_type(job):
    assert read_jobs(f"\ntest: {job}").steps == ()


def test_read_workflows_names_unreadable_file_and_reads_others():
    workflows = read_jobs(
        "\ntest: {steps: [{run: make}]}",
        **{".github/workflows/lint.yml": "on: push\njobs:\n\ta: 1"},
    )
    assert len(workflows.steps) == 1
    assert workflows.problems == (
        "Janitor could not read `.github/workflows/lint.yml`, line 3. "
        "YAML does not allow a tab here. Use spaces.",
    )
