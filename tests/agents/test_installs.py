import pytest

from app.agents.programs.installer import AgentInstaller
from app.core.errors import JanitorError
from app.settings.sections.agents import AgentProfile


@pytest.mark.parametrize(
    ("name", "programs", "expected_error"),
    [
        ("cursor", {}, "Choose one of claude, codex-acp, gemini, opencode"),
        ("claude", {}, "`node`, which is not on PATH. Put Node 26"),
        (
            "claude",
            {"node": "echo 20.1.0 /bin/node", "npm": ""},
            "version 20.1.0, which is too old",
        ),
        (
            "claude",
            {"node": "echo 26.1.0 /bin/sh", "npm": 'echo "offline$A_SECRET" >&2; exit 1'},
            r"failed: offline\.",
        ),
    ],
)
def test_install_failure_names_remedy_and_leaves_no_files(tmp_path, name, programs, expected_error):
    for program, script in programs.items():
        (tmp_path / program).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / program).chmod(0o755)

    with pytest.raises(JanitorError, match=expected_error):
        AgentInstaller(tmp_path).install(name, {"PATH": str(tmp_path), "A_SECRET": "dummy"})

    assert list(tmp_path.glob("agents/programs/*")) == []


@pytest.mark.parametrize(
    ("profile", "expected_error"),
    [
        ({"program": "gemini"}, "janitor agents install gemini"),
        ({"command": ["no-such"], "api": "chat"}, "`no-such`"),
    ],
)
def test_validate_profile_with_missing_program_raises(testbed, profile, expected_error):
    with pytest.raises(JanitorError, match=expected_error):
        testbed.create_launcher().validate_profile(AgentProfile(**profile))
