import pytest

from app.workspace.detection.discovery import find_projects
from app.workspace.detection.files import ProjectFiles
from app.workspace.detection.model import DetectionContext


def detect(files):
    return find_projects(ProjectFiles(files.keys(), files), DetectionContext())


def create_workflow(*commands):
    steps = "".join(f"      - run: {command}\n" for command in commands)
    job = f"on: push\njobs:\n  test:\n    runs-on: ubuntu-latest\n    steps:\n{steps}"
    return {".github/workflows/ci.yml": job}


CARGO_TEST = "cargo test --workspace --no-fail-fast"
MAVEN_WRAPPER = {"mvnw": "", ".mvn/wrapper/maven-wrapper.properties": ""}
GRADLE_WRAPPER = {"gradlew": "", "gradle/wrapper/gradle-wrapper.jar": ""}
RAKE_TESTS = {"Rakefile": "Rake::TestTask.new(:test)", "test/test_a.rb": ""}


@pytest.mark.parametrize(
    ("files", "test", "checks"),
    [
        ({"go.mod": "module a"}, "go test ./...", ["go vet ./..."]),
        ({"Cargo.toml": ""}, CARGO_TEST, []),
        (
            {"Cargo.toml": ""}
            | create_workflow(
                "cargo +nightly test --all-features",
                "cargo test --features serde,std",
                "cargo clippy --tests -- -D warnings",
            ),
            f"{CARGO_TEST} --features serde,std",
            ["cargo clippy --workspace --features serde,std -- -D warnings"],
        ),
        ({"pom.xml": "", "mvnw": ""}, "mvn -B test", []),
        (
            {"pom.xml": ""} | MAVEN_WRAPPER | create_workflow("./mvnw spotless:check verify"),
            "./mvnw -B test",
            ["./mvnw -B -o -q spotless:check"],
        ),
        ({"build.gradle.kts": ""}, "gradle test", []),
        (
            {"pom.xml": "", "build.gradle": ""} | GRADLE_WRAPPER | create_workflow("gradle detekt"),
            "./gradlew test",
            ["./gradlew --offline --no-daemon detekt"],
        ),
        (
            {
                "Gemfile": "gemspec\ngem 'rubocop'",
                "a.gemspec": "add_development_dependency 'rspec'",
                ".rubocop.yml": "",
                "spec/a_spec.rb": "",
            },
            "bundle exec rspec",
            ["bundle exec rubocop"],
        ),
        ({"Gemfile": "", ".rubocop.yml": ""} | RAKE_TESTS, "bundle exec rake test", []),
        (
            {"Gemfile": "", ".rspec": "", "spec/a_spec.rb": ""} | RAKE_TESTS,
            "bundle exec rspec && bundle exec rake test",
            [],
        ),
        ({"Gemfile": "", "bin/rails": "", "test/models/a_test.rb": ""}, "bin/rails test", []),
    ],
)
def test_detect_project_derives_test_and_checks(files, test, checks):
    [project] = detect(files)
    assert project.test.text == test
    assert [check.text for check in project.checks] == checks


def test_gemfile_without_tests_is_no_project():
    assert detect({"Gemfile": "gem 'jekyll'"}) == []


def test_vendored_go_module_downloads_nothing():
    [project] = detect({"go.mod": "module a", "vendor/modules.txt": ""})
    assert "download" not in project.setup.text
    assert project.lock is None


@pytest.mark.parametrize(
    ("workspace", "expected"), [({}, {"a/b"}), ({"go.work": ""}, {"a/b", "c"})]
)
def test_go_module_depends_on_modules_that_it_takes_from_tree(workspace, expected):
    manifest = "module a\nrequire (\n\ta/b v1.0.0\n\tc v1.0.0\n)\nreplace a/b => ./b\n"
    [project] = detect({"go.mod": manifest} | workspace)
    assert project.dependencies == expected


@pytest.mark.parametrize(
    "files",
    [
        {
            "Cargo.toml": '[workspace]\nmembers = ["crates/*"]',
            "crates/a/Cargo.toml": '[dependencies]\nb = {path = "../../b"}',
            "b/Cargo.toml": "",
            "fuzz/Cargo.toml": "[package.metadata]\ncargo-fuzz = true",
            "separate/Cargo.toml": "",
        },
        {
            "pom.xml": "<module>a</module><!-- <module>separate</module> -->",
            "a/pom.xml": "<module>b</module>",
            "a/b/pom.xml": "",
            "separate/pom.xml": "",
        },
    ],
)
def test_only_projects_outside_workspace_have_own_test(files):
    assert [project.directory for project in detect(files) if project.test] == ["", "separate"]
