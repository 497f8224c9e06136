"""The references name all that the code has, with its defaults, and nothing else."""

import re

import pytest
import typer.main
from ruamel.yaml import YAML

from app.cli.application import build_cli
from app.core.bot import BotSettings
from app.main import create_app_definition
from app.settings.environment import VARIABLE_PREFIX, Environment
from app.settings.flags import format_synopsis
from app.settings.sections.agents import AgentProfile
from app.settings.sections.repository import Budget, Intake, RepositorySettings
from app.settings.sections.sandbox import SandboxSettings
from app.settings.sections.service import ServiceSettings
from bots import REGISTRY
from tests.support.docs import PAGES, ROOT, find_code_spans, get_column, parse_tables

# By the words that head a table's column of keys.
SECTIONS = {
    "In the repository's file": RepositorySettings,
    "In the operator's file": ServiceSettings,
    "every bot": BotSettings,
    "`intake`": Intake,
    "`budget`": Budget,
    "`sandbox`": SandboxSettings,
    "`agents.NAME`": AgentProfile,
} | {f"`{bot.key}`": bot.settings for bot in REGISTRY.bots if bot.settings}


def find_flags(usage):
    return set(re.findall(r"--[a-z-]+", usage))


def name(usage):
    return re.match(r"[a-z-]+(?: [a-z]+\b)?", usage)[0]


def test_commands_page_matches_registry():
    usages = [
        usage
        for cell in get_column(PAGES["commands.md"], "Command")
        for usage in find_code_spans(cell)
    ]
    labels = {usage for usage in usages if usage.startswith("janitor:")}
    documented = {}
    for usage in set(usages) - labels:
        verb, choices = re.match(r"([a-z-]+)(?: ([a-z\\|]+))?", usage).groups()
        documented |= {
            f"{verb} {choice}".strip(): find_flags(usage) for choice in (choices or "").split(r"\|")
        }

    assert documented == {
        command.name: find_flags(format_synopsis(command)) for command in REGISTRY.public_commands
    }
    assert labels == {command.label.name for command in REGISTRY.public_commands if command.label}


def test_cli_page_matches_commands():
    def iter_leaf_commands(command, *path):
        if not hasattr(command, "commands"):
            yield (
                " ".join(path),
                find_flags(
                    " ".join(option for parameter in command.params for option in parameter.opts)
                ),
            )
        for word, below in getattr(command, "commands", {}).items():
            yield from iter_leaf_commands(below, *path, word)

    run_flags = " ".join(get_column(PAGES["local.md"], "Flag"))
    usages = [
        find_code_spans(cell)[0].replace("RUN FLAGS", run_flags)
        for cell in get_column(PAGES["cli.md"], "`janitor …`")
    ]

    assert {name(usage): find_flags(usage) for usage in usages} == dict(
        iter_leaf_commands(typer.main.get_command(build_cli(create_app_definition())))
    )


def test_settings_page_matches_environment():
    documented = {
        variable
        for cell in get_column(PAGES["settings.md"], "Variable")
        for variable in find_code_spans(cell)
    }

    assert documented == {VARIABLE_PREFIX + field.upper() for field in Environment.model_fields}


@pytest.mark.parametrize("section", SECTIONS)
def test_settings_tables_match_schema(section):
    model = SECTIONS[section]
    fields = {field.alias or key: key for key, field in model.model_fields.items()}
    documented = [
        (key, row["Default"])
        for page in PAGES.values()
        for table in parse_tables(page)
        for row in table
        for heading, cell in row.items()
        if heading == section or (heading.startswith("Under ") and section in heading)
        for key in find_code_spans(cell)
    ]
    common = (
        set(BotSettings.model_fields)
        if section.strip("`") in {bot.key for bot in REGISTRY.bots}
        else set()
    )

    assert {key for key, _ in documented} | common == set(fields)
    for key, documented_default in documented:
        default = getattr(model(), fields[key])
        if literal := re.fullmatch(r"`([^`]+)`|([\d.]+)", documented_default):
            stated = model.model_validate({key: YAML(typ="safe").load(literal[1] or literal[2])})
            assert getattr(stated, fields[key]) == default or default is None, (
                key
            )  # None is settled later
        else:  # in words, as only a default that is empty or has parts may be
            assert not default or hasattr(default, "model_dump"), key


def test_security_page_cites_existing_tests():
    sources = "".join(path.read_text() for path in (ROOT / "tests").rglob("test_*.py"))

    assert set(re.findall(r"`(test_\w+)`", PAGES["security.md"])) < set(
        re.findall(r"def (test_\w+)", sources)
    )


def test_readme_lists_every_page():
    listed = re.findall(
        r"\(docs/(.+?)\)", " ".join(get_column((ROOT / "README.md").read_text(), "Page"))
    )

    assert sorted(listed) == list(PAGES)


def test_links_have_existing_targets():
    def list_anchors(file):
        headings = re.findall(r"(?m)^#+ (.*)", file.read_text())
        return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}

    broken = []
    for page in (
        ROOT / "README.md",
        ROOT / "CONTRIBUTING.md",
        ROOT / "CHANGELOG.md",
        *(ROOT / "docs").glob("*.md"),
    ):
        prose = re.sub(r"(?s)```.*?```", "", page.read_text())
        for path, anchor in re.findall(r"\]\((?!\w+:)([^)#]*)#?([^)]*)\)", prose):
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in list_anchors(target)):
                broken.append(f"{page.name}: {path}#{anchor}")

    assert not broken
