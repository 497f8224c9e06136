"""Derives the commands of a Ruby project that uses Bundler."""

import re
from collections.abc import Collection, Iterator

from app.workspace.detection.files import ProjectFiles
from app.workspace.detection.model import DetectionContext, Ecosystem, Project, SourcedCommand
from app.workspace.path_patterns import compile_path_matcher

TEST_FILE = re.compile(
    r"(?:test|spec)/(?:.*/)?(?:\w+_(?:test|spec)|(?:test|spec)_(?!helper)\w+)\.rb"
)
RAKE_TEST_TASK = re.compile(r"""TestTask\.(?:new|create)(?![ (]*[:"'](?!test\b))|task +:?test\b""")
LOAD_TEST_FILES = (
    "bundle exec ruby -Ilib -Itest -Ispec -e "
    "'Dir[\"./{test,spec}/**/{*_test,test_*,*_spec,spec_*}.rb\"].each { |file| require file }'"
)
LINTERS = {".standard.yml": ("standard", "standardrb"), ".rubocop.yml": ("rubocop", "rubocop")}


def detect_project(files: ProjectFiles, context: DetectionContext) -> Project | None:
    if "Gemfile" not in files.paths:
        return None
    test_paths = list(filter(TEST_FILE.fullmatch, files.paths))
    if not test_paths:  # The Gemfile is for a documentation site or a release tool.
        return None
    manifests = "\n".join(files.texts.get(path, "") for path in _list_manifests(files.paths))
    suites = list(_derive_suites(files, manifests, test_paths))
    has_lock_file = "Gemfile.lock" in files.paths
    return Project(
        language="ruby",
        setup=SourcedCommand("bundle install", "Gemfile"),
        test=SourcedCommand(" && ".join(suite.text for suite in suites), suites[0].source),
        checks=tuple(_derive_checks(files, manifests))[:1],
        lock=SourcedCommand("bundle lock", "Gemfile.lock") if has_lock_file else None,
        lock_files=("Gemfile.lock",) if has_lock_file else (),
    )


def derive_test_files_command(files: ProjectFiles, test: str) -> str | None:
    is_plain = re.fullmatch(r"(?:bundle exec |bin/)?(?:rspec|rails test)", test)
    return f"{test} {{files}}" if is_plain else None


def _derive_suites(
    files: ProjectFiles, manifests: str, test_paths: list[str]
) -> Iterator[SourcedCommand]:
    uses_rspec = ".rspec" in files.paths or re.search(r"""["']rspec(?:-\w+)?["']""", manifests)
    other_paths = test_paths
    if uses_rspec and any(path.startswith("spec/") for path in test_paths):
        yield SourcedCommand("bundle exec rspec", "Gemfile")
        other_paths = [path for path in test_paths if not path.startswith("spec/")]
    if not other_paths:
        return
    if "bin/rails" in files.paths:
        yield SourcedCommand("bin/rails test", "bin/rails")
    elif RAKE_TEST_TASK.search(files.texts.get("Rakefile", "")):
        yield SourcedCommand("bundle exec rake test", "Rakefile")
    else:
        yield SourcedCommand(LOAD_TEST_FILES, "Gemfile")


def _derive_checks(files: ProjectFiles, manifests: str) -> Iterator[SourcedCommand]:
    for path, (gem, program) in LINTERS.items():
        if path in files.paths and re.search(rf"""["']{gem}(?:-[\w-]+)?["']""", manifests):
            yield SourcedCommand(f"bundle exec {program}", path)


def _list_manifests(paths: Collection[str]) -> list[str]:
    return ["Gemfile", *(path for path in paths if path.endswith(".gemspec") and "/" not in path)]


ECOSYSTEM = Ecosystem(
    language="ruby",
    tool_pattern=re.compile(r"\b(?:bundle|rake|rspec|ruby|rails)\b"),
    matches_path=compile_path_matcher("*.rb *.rake *.gemspec Gemfile Gemfile.lock Rakefile"),
    manifests=("Gemfile",),
    select_files=lambda paths: ("Rakefile", *_list_manifests(paths)),
    detect=detect_project,
    derive_test_files_command=derive_test_files_command,
)
