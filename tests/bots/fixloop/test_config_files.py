import os

import pytest

from app.core.errors import JanitorError
from bots.fixloop import state_directory
from bots.fixloop.config_files import CONFIG_FILE, PROMPTS_FILE, ReviewLoopFile, parse_files


def parse_values(name, text):
    content = text if isinstance(text, bytes) else text.encode()
    return {
        option: sourced.value
        for option, sourced in parse_files([ReviewLoopFile(name, content)]).items()
    }


@pytest.mark.parametrize(
    "text",
    [
        "max_loop: 3\nstate_dir: Notes/loop\n",
        "\ufeffmax_loop: 3\r\nstate_dir: Notes/loop\r\n",
        "\n\n  MAX_LOOP :  3  \r\rState_Dir:Notes/loop",
        "# Settings\n\nNote: we keep this short.\nSee https://example.org/a_b\n"
        "- `max_loop`: `3`\n* **state_dir:** 'Notes/loop'\n",
        "```yaml\nmax-loop: 3  # enough\nState dir = “Notes/loop”\n```\n",
        (
            "<!--\nmax_loop: 9\n-->\n# max_loop: 8\nmax_loop:\xa03\nmax_loop: 3\n"
            "state_dir: Notes/loop\n"
        ),
        (
            "max_loop: 3\nstate_dir: Notes/loop\ncontinuous_mode: true\nsession_runner: cli\n"
            "automation_cadence: hourly\n"
        ),
    ],
)
def test_parse_config_accepts_markdown_variations(text):
    assert parse_values(CONFIG_FILE, text) == {"max_rounds": 3, "state_dir": "Notes/loop"}


@pytest.mark.parametrize("name", [CONFIG_FILE, PROMPTS_FILE])
@pytest.mark.parametrize(
    "text", ["", "\ufeff\r\n", "max_loop:\n", "# Review Prompt\n\n# Fix Prompt"]
)
def test_parse_files_empty_content_sets_nothing(name, text):
    assert parse_values(name, text) == {}


@pytest.mark.parametrize(
    "text",
    [
        "# Review Prompt\nLook.\n## Hard\n```\n# Fix Prompt\n```\n# Fix Prompt\nMend.\n",
        (
            "\ufeff# REVIEW  prompt \r\n\r\nLook. \r\n## Hard\r\n```\r\n# Fix Prompt\r\n"
            "```\r\n\r\n# fix prompt:\r\nMend."
        ),
        (
            "# Ours\nSkip.\n# Fix Prompt\nMend.\n# Notes\nSkip.\n# Review Prompt\nLook.\n"
            "## Hard\n```\n# Fix Prompt\n```"
        ),
        (
            "Review Prompt\n===\nLook.\n## Hard\n```\n# Fix Prompt\n```\n## Fix Prompt\n"
            "Mend.\n## Notes\nSkip."
        ),
    ],
)
def test_parse_prompts_accepts_markdown_variations(text):
    assert parse_values(PROMPTS_FILE, text) == {
        "review_prompt": "Look.\n## Hard\n```\n# Fix Prompt\n```",
        "fix_prompt": "Mend.",
    }


@pytest.mark.parametrize(
    ("name", "text", "expected_message"),
    [
        (CONFIG_FILE, "\r\n\r\nmax_loop: 0", "Line 3: `max_loop` must be at least 1"),
        (CONFIG_FILE, "<!--\n\n-->\nmax_loop: 2.5", "Line 4: `max_loop` must be a whole number"),
        (
            CONFIG_FILE,
            "maxloops: 2",
            "Line 1: `maxloops` is not a setting. Did you mean `max_loop`?",
        ),
        (CONFIG_FILE, "test_profile: full", "Line 1: `test_profile` is not a setting."),
        (
            CONFIG_FILE,
            "max_loop: 2\nMAX_LOOP: 3",
            "Line 2: `max_loop` has another value on line 1.",
        ),
        (CONFIG_FILE, "max_loop: 2".encode("utf-16"), "Line 1: The file is not UTF-8."),
        (CONFIG_FILE, "#" * 70_000, "is over 65,536 bytes"),
        (
            PROMPTS_FILE,
            "\n# Reveiw Prompt\nLook.",
            "Line 2: `Reveiw Prompt` is no section. Did you mean `Review Prompt`?",
        ),
        (PROMPTS_FILE, "# Fix Prompt\nA\n# Fix Prompt\nB", "Line 3: `Fix Prompt` is there twice."),
    ],
    ids=range(9),
)
def test_parse_files_error_names_file_and_line(name, text, expected_message):
    with pytest.raises(JanitorError) as error_info:
        parse_values(name, text)
    assert name in error_info.value.cause
    assert expected_message in error_info.value.cause


@pytest.fixture
def directories(tmp_path, monkeypatch):
    root, home, temporary = (tmp_path / name for name in ("widgets", "codex", "tmp"))
    for directory in (root, home, temporary):
        directory.mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(temporary))
    monkeypatch.chdir(tmp_path)
    return root, home


@pytest.mark.parametrize(
    ("flag", "checkout_config", "user_config", "expected"),
    [
        (None, None, None, "tmp/"),
        (None, "", None, "widgets/.codex"),
        ("Repo", None, None, "widgets/.codex"),
        ("tmp", "state_dir: repo", None, "tmp/"),
        ("auto", "state_dir: tmp", None, "widgets/.codex"),
        ("Kept/here", None, None, "Kept/here"),
        (None, "state_dir: notes", "state_dir: tmp", "widgets/notes"),
        (None, "", "state_dir: TMP", "tmp/"),
    ],
)
def test_state_directory_follows_flag_then_config_files(
    directories, tmp_path, flag, checkout_config, user_config, expected
):
    root, home = directories
    for directory, text in ((root / ".codex", checkout_config), (home, user_config)):
        if text is not None:
            directory.mkdir(exist_ok=True)
            (directory / CONFIG_FILE).write_text(text)

    directory, _ = state_directory.create_directory_and_read_config(root, flag, home)

    assert str(directory.relative_to(tmp_path)).startswith(expected)
    assert directory.is_dir()


def test_state_directory_auto_skips_read_only_directory(directories, monkeypatch):
    root, home = directories
    (root / ".codex").mkdir()
    monkeypatch.setattr(os, "access", lambda *_: False)  # modes mean nothing to root
    assert not state_directory.create_directory_and_read_config(root, None, home)[0].is_relative_to(
        root
    )


def test_config_precedence_is_checkout_then_state_directory_then_user(directories, tmp_path):
    root, home = directories
    ranked_directories = [root / ".codex", tmp_path / "kept", home]
    for number, directory in enumerate(ranked_directories, 1):
        directory.mkdir(exist_ok=True)
        (directory / CONFIG_FILE).write_text(f"max_loop: {number}")
    for number, directory in enumerate(ranked_directories, 1):
        assert (
            state_directory.create_directory_and_read_config(root, "kept", home)[1][
                "max_rounds"
            ].value
            == number
        )
        (directory / CONFIG_FILE).unlink()


def test_state_directory_creation_error_names_source_of_setting(directories):
    root, home = directories
    (home / CONFIG_FILE).write_text(f"state_dir: {home / CONFIG_FILE}/below")
    with pytest.raises(JanitorError, match=f"cannot be written .* Correct {home / CONFIG_FILE}"):
        state_directory.create_directory_and_read_config(root, None, home)


def test_write_history_file_keeps_existing_text(tmp_path):
    history_file = tmp_path / state_directory.HISTORY_FILE
    history_file.write_text("My notes.\n")
    for text in ("first", "second"):
        state_directory.write_history_file(tmp_path, text)
    assert history_file.read_text() == f"My notes.\n\n{state_directory.GENERATED_MARKER}\n\nsecond"


def test_write_history_file_replaces_symlink(tmp_path):
    history_file = tmp_path / state_directory.HISTORY_FILE
    other = tmp_path / "other"
    other.write_text("Precious.")
    history_file.symlink_to(other)
    state_directory.write_history_file(tmp_path, "third")
    assert (other.read_text(), history_file.read_text()) == (
        "Precious.",
        f"{state_directory.GENERATED_MARKER}\n\nthird",
    )
