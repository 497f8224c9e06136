import json
import random
from functools import reduce

import jsonschema_rs
import pytest

from app.settings.layers import SettingsError, SettingsFile, SettingsResolver, load_service_settings
from app.settings.sections.service import ServiceSettings
from tests.support.sample_bots import SAMPLE_REGISTRY

DEFAULT_RESOLVER = SettingsResolver(SAMPLE_REGISTRY)
ALIAS_BOMB = "a0: &a0 [x, x]\n" + "".join(
    f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}, *a{n}]\n" for n in range(40)
)


def make_file(text):
    return SettingsFile(".github/janitor.yml", text if isinstance(text, bytes) else text.encode())


def resolve_text(text, **service):
    resolver = DEFAULT_RESOLVER
    if service:
        resolver = SettingsResolver(SAMPLE_REGISTRY, ServiceSettings(**service))
    return resolver.check_file("acme/widgets", make_file(text))


def collect_problems(text, **service):
    with pytest.raises(SettingsError) as caught:
        resolve_text(text, **service)
    return caught.value.problems


@pytest.mark.parametrize(
    "text", ["", "\n\n", "# comment", "\ufeff", "---\n", "{}", "review:\ntest:\nenv:\n"]
)
def test_empty_settings_file_resolves_to_defaults(text):
    assert resolve_text(text) == DEFAULT_RESOLVER.resolve("acme/widgets")


@pytest.mark.parametrize(
    ("text", "key", "value"),
    [
        ("\ufeffreview:\r\n  auto: true\r\n", "review.auto", True),
        ("test: é".encode("utf-16"), "test", "é"),
        ("review: {auto: Yes}", "review.auto", True),
        ("shadow: no", "shadow", False),
        ("review: {block_at: p1}", "review.block_at", "P1"),
        ("intake: {from: Anyone}", "intake.senders", "anyone"),
        ("review: {ignore_paths: '*.lock'}", "review.ignore_paths", ("*.lock",)),
        (
            "env: {A: 1.10, B: no, C: 007, D: }",
            "env",
            {"A": "1.10", "B": "no", "C": "007", "D": ""},
        ),
        ("branch: 1.10", "branch", "1.10"),
        ("test: true", "test", "true"),
        ("setup: ''", "setup", ""),
        ("setup: pip install -e .[test]   # why", "setup", "pip install -e .[test]"),
        ("instructions: |\r\n  one\r\n  two\r\n", "instructions", "one\ntwo\n"),
        ("test_timeout: 90", "test_timeout", 90),
        ("test_timeout: 10m", "test_timeout", 600),
        ("test_timeout: 1H 30 minutes", "test_timeout", 5400),
        ("budget: {job: {tokens: 500_000}}", "budget.job.tokens", 500_000),
        ("review: &on {auto: true}\nrefactor: {<<: *on, cycles: 2}", "refactor.auto", True),
        ('{\n\t"test": "\\ud83d\\ude00"\n}', "test", "😀"),
        ("---\ntest: a\n---\n", "test", "a"),
    ],
)
def test_loosely_formatted_value_is_coerced(text, key, value):
    assert reduce(getattr, key.split("."), resolve_text(text)) == value


@pytest.mark.parametrize(
    ("text", "line", "expected_message"),
    [
        ("test: a\nreveiw: {}", 2, "Did you mean `review`?"),
        ("review:\r\n\r\n  block-at: P1", 3, "Did you mean `block_at`?"),
        ("review:\nblock_at: P1", 2, "Did you mean `review.block_at`?"),
        ("intake:\n  zzz: 1", 2, "`from`, `bots` or `daily_cap`"),
        ("verify: locl", 1, "Did you mean `local`?"),
        ("review:\n  block_at: P9", 2, "`P0`, `P1`, `P2` or `P3`, not `P9`"),
        ("refactor:\n  cycles: 0", 2, "at least 1"),
        ("refactor:\n  cycles: true", 2, "a whole number"),
        ("review: true", 1, "`key: value`"),
        ("test: [a, b]", 1, "must be text, not a list"),
        ("intake:\n  bots:\n    - a\n    - {b: c}", 4, "must be text"),
        ("test_timeout: soon", 1, "`10m`"),
        ("test_timeout: -1", 1, "more than 0"),
        ("budget: {job: {minutes: nan}}", 1, "a number"),
        ("env:\n  A=B: c", 2, "a variable's name"),
        ("test: a\n\ntest: b", 3, "twice, first on line 1"),
        ("review:\n\tauto: true", 2, "tab"),
        ("test: pytest\xa0-q", 1, "no-break space"),
        ("test:\xa0a\nsetup: b", 1, "no-break space"),
        ("- a\n- b", 1, "not a list"),
        ("just words", 1, "`key: value`"),
        ("test: a\nsetup: 'open\n\n", 2, "not valid YAML"),
        ("review:\n  ignore_paths:\n    - *.lock", 3, "Put it in quotes"),
        ("test: !!python/object/apply:os.getcwd []", 1, "must be text"),
        ("test: a\n---\ntest: b", 3, "second document"),
        (b"test: a\nsetup: caf\xe9\n", 2, "UTF-8"),
        ('test: "a\\0"', 1, "NUL"),
        ("test: &a [*a]", 1, "alias"),
        pytest.param("#" * 70_000, 1, "over 64 KiB", id="size"),
        pytest.param("[" * 60_000, 1, "nested", id="depth"),
        pytest.param(ALIAS_BOMB, 10, "too many values", id="bomb"),
        ("sandbox: {memory_mb: 1}", 1, "only by the operator"),
        ("agents: {x: {command: [sh]}}", 1, "only by the operator"),
        ("attention_hook: curl", 1, "only by the operator"),
        ("budget:\n  job:\n    tokens: 2000001", 3, "budget of 2,000,000, but not raise it"),
        ("protected_paths:\n  - a\n  - '!AGENTS.md'", 3, "only the operator can remove"),
        ("review: {agent: fast}", 1, "agent profiles (`default`), not `fast`"),
    ],
)
def test_invalid_file_reports_problem_with_line(text, line, expected_message):
    [problem] = collect_problems(text)
    assert expected_message in problem.message
    assert problem.line == line


def test_invalid_file_reports_all_problems_together():
    problems = collect_problems(
        "tset: a\nverify: x\nrefactor: {cycles: x, review: -1}\nbudget: {job: {minutes: 999}}"
    )
    assert [problem.key for problem in problems] == [
        "tset",
        "verify",
        "refactor.cycles",
        "refactor.review",
        "budget.job.minutes",
    ]


@pytest.fixture
def layered_resolver():
    service = ServiceSettings(
        defaults={
            "test": "all",
            "setup": "all",
            "env": {"A": 1},
            "refactor": {"auto": True, "cycles": 2},
        },
        repositories={"Acme/Widgets": {"test": "one", "refactor": {"review": 1}}},
    )
    return SettingsResolver(SAMPLE_REGISTRY, service)


LAYERED_FILE = make_file("env: {B: 2}\nrefactor: {review: 3, cycles: 3}")
COMMAND_ARGUMENTS = {"command": "refactor", "options": {"cycles": 4, "runner_mode": "batch"}}


def test_resolve_merges_layers_recursively(layered_resolver):
    settings = layered_resolver.resolve("ACME/widgets", LAYERED_FILE, **COMMAND_ARGUMENTS)

    assert (settings.setup, settings.test, settings.env) == ("all", "one", {"A": "1", "B": "2"})
    refactor = settings.refactor
    assert (refactor.auto, refactor.review, refactor.cycles) == (True, 3, 4)


def test_get_sources_names_layer_of_each_value(layered_resolver):
    sources = layered_resolver.get_sources("ACME/widgets", LAYERED_FILE, **COMMAND_ARGUMENTS)

    keys = ("verify", "setup", "test", "refactor.review", "refactor.cycles")
    assert [sources[key] for key in keys] == ["built-in", "service", "operator", "file", "command"]


def test_resolve_options_defaults_to_setting_of_same_name(layered_resolver):
    settings = layered_resolver.resolve("ACME/widgets", LAYERED_FILE, **COMMAND_ARGUMENTS)

    options = layered_resolver.resolve_options("refactor", settings, COMMAND_ARGUMENTS["options"])

    assert options == {"cycles": 4, "review": 3, "runner_mode": "batch"}


def test_resolve_caches_settings_without_command_options(layered_resolver):
    layered_resolver.resolve("ACME/widgets", LAYERED_FILE, **COMMAND_ARGUMENTS)

    settings = layered_resolver.resolve("ACME/widgets", LAYERED_FILE)

    assert settings.refactor.cycles == 3
    assert layered_resolver.resolve("ACME/widgets", LAYERED_FILE) is settings


def test_resolve_for_unconfigured_repository_uses_operator_defaults(layered_resolver):
    assert layered_resolver.resolve("acme/other").test == "all"


@pytest.mark.parametrize(
    ("text", "service"),
    [
        ("shadow: false", {"shadow": True}),
        ("shadow: false", {"defaults": {"shadow": True}}),
        ("review: {shadow: off}", {"repositories": {"acme/widgets": {"review": {"shadow": True}}}}),
    ],
)
def test_repository_file_cannot_disable_operator_shadow_mode(text, service):
    assert "only the operator" in collect_problems(text, **service)[0].message
    inherited_settings = resolve_text("test: a", **service)
    assert inherited_settings.shadow or inherited_settings.review.shadow


def test_repository_file_within_operator_budget_and_profiles_is_accepted():
    service = {"agents": {"fast": {}}, "defaults": {"budget": {"job": {"tokens": 5_000_000}}}}

    settings = resolve_text("agent: fast\nbudget: {job: {tokens: 3000000}}", **service)

    assert settings.budget.job.tokens == 3_000_000


def test_repository_file_with_misspelled_profile_gets_suggestion():
    [problem] = collect_problems("agent: fsat", agents={"fast": {}})

    assert "Did you mean `fast`?" in problem.message


@pytest.mark.parametrize(
    ("paths", "protected"),
    [
        (
            ".github/workflows/ci.yml .github/actions/a/run.sh .github/x/action.yml "
            ".github/janitor.yaml",
            True,
        ),
        (
            "CODEOWNERS docs/CODEOWNERS .github/contributing.md a/b/AGENTS.md a/.codex/x .codex "
            "a/.gitattributes",
            True,
        ),
        ("db/1.sql vendor/x line\nbreak/AGENTS.md", True),
        (
            "README.md .github/FUNDING.yml src/CODEOWNERS a/.github/workflows/x MY_AGENTS.md "
            "a/db/x",
            False,
        ),
        ("CONTRIBUTING.md", False),
    ],
)
def test_protected_paths_accumulate_and_only_operator_removes_one(paths, protected):
    settings = resolve_text(
        "protected_paths: ./db/", defaults={"protected_paths": ["vendor/", "!/CONTRIBUTING.md"]}
    )
    assert {settings.is_protected(path) for path in paths.split(" ")} == {protected}


def test_json_schema_describes_all_settings():
    schema = DEFAULT_RESOLVER.build_json_schema()
    assert all(
        "description" in field
        for part in (schema, *schema["$defs"].values())
        for field in part.get("properties", {}).values()
    )


def test_json_schema_accepts_only_known_keys():
    validator = jsonschema_rs.Draft202012Validator(DEFAULT_RESOLVER.build_json_schema())
    validator.validate(
        {"test_timeout": "10m", "intake": {"from": "anyone"}, "review": {"block_at": "P1"}}
    )
    assert not validator.is_valid({"review": {"blockat": "P1"}})


def test_operator_config_in_json_is_loaded(tmp_path):
    data = {
        "max_workers": 2,
        "agents": {"fast": None},
        "repositories": {"a/b": {"agent": "fast", "shadow": True}},
    }
    (tmp_path / "config").write_text(json.dumps(data, indent="\t"))
    service = load_service_settings(tmp_path / "config", SAMPLE_REGISTRY)
    assert (service.max_workers, service.repositories) == (2, data["repositories"])
    assert service.get_profile("fast") == service.get_profile("default")


def test_invalid_operator_config_reports_all_problems(tmp_path):
    (tmp_path / "config").write_text(
        "max_worker: 2\ntest: a\nagents:\n  x: {modle: m}\ndefaults:\n  reviw: {}\n"
        "repositories:\n  widgets: {}\n  a/b: {agent: y}\n  A/B:\n"
    )
    with pytest.raises(SettingsError) as caught:
        load_service_settings(tmp_path / "config", SAMPLE_REGISTRY)
    expected = {
        1: "`max_workers`?",
        2: "under `defaults`",
        4: "`model`?",
        6: "`review`?",
        8: "full name",
        9: "`y`",
        10: "twice",
    }
    assert [problem.line for problem in caught.value.problems] == list(expected)
    assert all(expected[problem.line] in problem.message for problem in caught.value.problems)


def test_random_file_yields_settings_or_problems_with_lines():
    fragments = (
        "review|env|test|budget|job|protected_paths|<<|: |: "
        "|:|\n|\n  |- |[|]|{|}|,|&a |*a|!|'|\"|\\|\t|1|~|? |%|#|---"
    )
    generator = random.Random(1)
    outcomes = set()
    for _ in range(1500):
        try:
            resolve_text(
                "".join(generator.choices(fragments.split("|"), k=generator.randint(1, 10)))
            )
            outcomes.add("valid")
        except SettingsError as error:
            outcomes.add(
                "problems with lines"
                if all(problem.line for problem in error.problems)
                else str(error)
            )
    assert outcomes == {"valid", "problems with lines"}
