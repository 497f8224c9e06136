import json

import pytest
import typer
from typer.testing import CliRunner

from app.cli import config
from app.core.app_definition import AppDefinition
from handlers import WebhookRouter
from tests.support.sample_bots import SAMPLE_REGISTRY


@pytest.fixture
def run_config_check(tmp_path):
    cli = typer.Typer()
    config.register(cli, AppDefinition(SAMPLE_REGISTRY, WebhookRouter(SAMPLE_REGISTRY)))

    def run(text, *flags, operator=None):
        (tmp_path / "janitor.yml").write_text(text)
        if operator is not None:
            (tmp_path / "operator.yml").write_text(operator)
            flags = (*flags, "--config", str(tmp_path / "operator.yml"))
        return CliRunner().invoke(cli, ["config", "check", str(tmp_path / "janitor.yml"), *flags])

    return run


def test_config_check_output_is_valid_settings_file(run_config_check):
    text = "review: {block_at: p1}\nenv: {A: 1}\ninstructions: |\n  a\n  b"
    printed = run_config_check(text).stdout
    assert 'block_at: "P1"  # file' in printed
    assert (
        json.loads(run_config_check(printed, "--json").stdout)["settings"]
        == json.loads(run_config_check(text, "--json").stdout)["settings"]
    )


def test_config_check_invalid_file_exits_1(run_config_check):
    result = run_config_check("\ntset: a")
    assert result.exit_code == 1
    assert result.stdout.endswith("janitor.yml:2: `tset` is not a setting. Did you mean `test`?\n")
    report = json.loads(run_config_check("\ntset: a", "--json").stdout)
    assert (report["valid"], report["problems"][0]["line"], report["settings"]) == (False, 2, None)


@pytest.mark.parametrize(
    ("text", "operator", "exit_code", "expected_text"),
    [
        ("review: {agent: fast}", None, 0, "must have an agent profile `fast`"),
        ("review: {agent: fast}", "", 1, "agent profiles"),
        ("budget: {job: {minutes: 200}}", None, 1, "give --config"),
        (
            "budget: {job: {minutes: 200}}",
            "defaults: {budget: {job: {minutes: 300}}}",
            0,
            "is valid",
        ),
    ],
)
def test_config_check_uses_operator_config_for_profiles_and_budgets(
    run_config_check, text, operator, exit_code, expected_text
):
    result = run_config_check(text, operator=operator)
    assert result.exit_code == exit_code
    assert expected_text in result.stdout
