"""Behaviour that all commands share."""

import json
import os
from importlib import metadata

import pytest
from typer.testing import CliRunner

from app.cli import serve
from app.cli.application import build_cli
from app.core.errors import JanitorError
from app.main import create_app_definition


@pytest.fixture
def run_cli(tmp_path):
    clean_environment = dict.fromkeys([*os.environ, "JANITOR_STATE_DIR"]) | {
        "HOME": str(tmp_path),
        "PATH": os.defpath,
    }

    def run(*arguments, **variables):
        return CliRunner().invoke(
            build_cli(create_app_definition()),
            arguments,
            env=clean_environment | variables,
            catch_exceptions=False,
        )

    return run


def test_help_does_not_truncate_command_descriptions(run_cli):
    commands = run_cli("-h").stdout.partition("Commands:")[2]

    assert "import-sqlite" in commands
    assert "..." not in commands


def test_version_flag_and_command_print_package_version(run_cli):
    assert (
        run_cli("--version").stdout
        == run_cli("version").stdout
        == metadata.version("janitor-github-app") + "\n"
    )


@pytest.mark.parametrize("command", ["status", "auth status", "agents install claude", "doctor"])
def test_state_dir_with_unexpanded_tilde_is_expanded(run_cli, tmp_path, command):
    (tmp_path / "state").mkdir()
    (tmp_path / "state/credentials.json").write_text(json.dumps(["damaged"]))

    try:
        output = run_cli(*command.split(), "--state-dir=~/state").stdout
    except JanitorError as error:
        output = str(error)

    assert f"{tmp_path}/state/credentials.json is damaged" in output


@pytest.mark.parametrize(
    ("database", "expects_warning"), [(None, True), ("postgresql://127.0.0.1:9/janitor", False)]
)
def test_serve_no_worker_warns_only_on_sqlite(run_cli, monkeypatch, database, expects_warning):
    monkeypatch.setattr(serve, "_start_detached", lambda *_: None)

    assert (
        serve.NO_WORKER_WARNING
        in run_cli("serve", "-d", "--no-worker", JANITOR_DATABASE_URL=database).stderr
    ) == expects_warning
