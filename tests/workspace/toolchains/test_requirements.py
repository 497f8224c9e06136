import json

import pytest
from pydantic import ValidationError

from app.settings.sections.repository import RepositorySettings
from app.workspace.detection.commands import resolve_commands
from app.workspace.detection.files import ProjectFiles
from app.workspace.toolchains.requirements import find_requirements, select_files_to_read

AVAILABLE_VERSIONS = {
    "python": "3.8.20 3.9.20 3.10.18 3.11.9 3.12.1 3.12.15 3.13.16 3.14.8 3.15.1",
    "node": "14.20.0 18.20.8 20.11.1 20.19.3 22.22.3 24.14.1 26.10.0",
    "pnpm": "7.33.7 8.15.9 9.15.0 9.15.9 10.34.11 12.32.0",
    "yarn": "1.22.22 3.8.7 4.9.1 4.13.0",
    "bun": "1.1.0 1.5.0",
    "go": "1.21.4 1.22.9 1.26.3",
    "rust": "1.75.0 1.85.0 1.96.0",
    "java": "8.0.472 11.0.29 17.0.7.4 21.0.10 25.0.2",
    "gradle": "7.4.2 8.11.1 9.3.1",
    "ruby": "3.2.2 3.3.6 4.0.6",
}
PROGRAMS = {"rust": "cargo", "ruby": "bundle"}


def find_tools(texts, **settings):
    all_files = ProjectFiles(texts, texts)
    configured = RepositorySettings(**{"setup": "true", "verify": "ci", **settings})
    commands = resolve_commands(configured, all_files, lambda _: False)
    paths = {*select_files_to_read(texts, commands), *(path for path in texts if ".github" in path)}
    files = ProjectFiles(texts, {path: texts[path] for path in paths})
    requirements = find_requirements(files, commands, configured.tools)
    return {requirement.tool.name: requirement for requirement in requirements}


def select_version(name, texts, **settings):
    settings.setdefault("test", PROGRAMS.get(name, name))
    requirement = find_tools(texts, **settings)[name]
    return requirement.select_versions(AVAILABLE_VERSIONS[name].split())[0]


def build_package_json(**fields):
    return {"package.json": json.dumps(fields)}


def build_workflow(action, input_name, *versions):
    job = {
        "runs-on": "ubuntu-latest",
        "strategy": {"matrix": {"version": versions}},
        "steps": [{"uses": f"{action}@v6", "with": {input_name: "${{ matrix.version }}"}}],
    }
    return {".github/workflows/ci.yml": json.dumps({"on": "push", "jobs": {"test": job}})}


def build_python_workflow(*versions):
    return build_workflow("actions/setup-python", "python-version", *versions)


def build_node_workflow(*versions):
    return build_workflow("actions/setup-node", "node-version", *versions)


def build_uv_lock(*wheel_names):
    return {"uv.lock": "\n".join(f'url = "/{name}-manylinux_x86_64.whl"' for name in wheel_names)}


@pytest.mark.parametrize(
    ("name", "texts", "expected_version"),
    [
        ("python", {".python-version": "3.12\r\n"}, "3.12.15"),
        ("python", {".python-version": "# comment\npypy3.10\n3.12.1\n3.9"}, "3.12.1"),
        ("python", {".python-version": "3.11.2"}, "3.11.9"),
        ("python", {".python-version": "my-virtualenv"}, "3.15.1"),
        ("python", {"Pipfile": '[requires]\npython_version = "3.10"'}, "3.10.18"),
        ("python", {"pyproject.toml": '[project]\nrequires-python = "~=3.11.0"'}, "3.11.9"),
        ("python", {"setup.py": 'setup(python_requires=">=3.8, <3.11")'}, "3.10.18"),
        (
            "python",
            {"pyproject.toml": '[tool.poetry.dependencies]\npython = ">=3.9,<3.13"'},
            "3.12.15",
        ),
        ("python", {"setup.cfg": "Python :: 3.9\nPython :: 3.13\nPython :: 3"}, "3.13.16"),
        ("python", {"setup.py": "Python :: 3.5\nPython :: 3.6"}, "3.9.20"),
        ("python", {"tox.ini": "envlist = py39, py311"}, "3.11.9"),
        (
            "python",
            build_python_workflow("3.10", "3.14", "3.15-dev") | {"setup.py": "Python :: 3.9"},
            "3.14.8",
        ),
        (
            "python",
            build_python_workflow("3.9") | {"pyproject.toml": "project.requires-python='>3.12'"},
            "3.15.1",
        ),
        (
            "python",
            build_uv_lock("a-1-cp312-cp312", "b-2-cp314-cp314", "backport-1-cp38-cp38"),
            "3.12.15",
        ),
        ("python", build_uv_lock("a-1-cp311-abi3", "b-2-cp314-cp314"), "3.14.8"),
        ("python", {".tool-versions": "nodejs 20.11.1\npython 3.13.16 3.9.20 # x"}, "3.13.16"),
        ("node", {".tool-versions": "nodejs 20.11.1"}, "20.11.1"),
        ("node", {".nvmrc": "lts/Iron"}, "20.19.3"),
        ("node", {".nvmrc": "lts/*"}, "26.10.0"),
        ("node", {".node-version": " v22.x "} | build_node_workflow("24"), "22.22.3"),
        ("node", {"mise.toml": '[tools]\nnode = [{version = "18"}]'}, "18.20.8"),
        ("node", build_package_json(volta={"node": "20.11.1"}), "20.11.1"),
        ("node", build_package_json(engines={"node": "^18 || >= 20 < 23"}), "22.22.3"),
        ("node", build_package_json(engines={"node": "any old thing"}), "26.10.0"),
        ("node", build_node_workflow("18.x", "22.x", "20.x"), "22.22.3"),
        ("node", build_node_workflow("12", "14"), "26.10.0"),
        ("node", build_node_workflow("12", "14") | {"yarn.lock": ""}, "14.20.0"),
        ("pnpm", build_package_json(packageManager="pnpm@9.15.0+sha512.ab"), "9.15.0"),
        ("pnpm", {"pnpm-lock.yaml": "lockfileVersion: '6.0'"}, "8.15.9"),
        ("pnpm", build_workflow("pnpm/action-setup", "version", "9"), "9.15.9"),
        ("pnpm", build_package_json(engines={"pnpm": ">=12"}), "12.32.0"),
        ("yarn", {"yarn.lock": "# yarn lockfile v1"}, "1.22.22"),
        ("yarn", {"yarn.lock": "__metadata:\r\n  version: 6\r\n"}, "3.8.7"),
        ("yarn", build_package_json(packageManager="yarn@4.9.1"), "4.9.1"),
        ("bun", {".bun-version": "1.1.0"}, "1.1.0"),
        ("go", {".tool-versions": "golang 1.21.4"}, "1.21.4"),
        (
            "go",
            {"go.mod": "go 1.22"} | build_workflow("actions/setup-go", "go-version", "1.22.x"),
            "1.22.9",
        ),
        ("rust", {"rust-toolchain.toml": '[toolchain]\nchannel = "1.75"'}, "1.75.0"),
        ("rust", {"rust-toolchain": "1.85.0\n"}, "1.85.0"),
        ("rust", {"rust-toolchain": "nightly-2024-01-01"}, "1.96.0"),
        ("java", {".java-version": "1.8"}, "8.0.472"),
        ("java", {".tool-versions": "java temurin-21.0.2+13.0.LTS"}, "21.0.10"),
        ("java", {"pom.xml": "<maven.compiler.source>1.8</maven.compiler.source>"}, "17.0.7.4"),
        ("java", {"pom.xml": "<source>1.6</source>"}, "11.0.29"),
        ("java", {"pom.xml": "<release>21</release>"}, "21.0.10"),
        ("java", {"build.gradle.kts": "JavaLanguageVersion.of(11)"}, "11.0.29"),
        (
            "gradle",
            {"gradle/wrapper/gradle-wrapper.properties": "url=/gradle-8.5-bin.zip"},
            "8.11.1",
        ),
        ("ruby", {".ruby-version": "ruby-3.3.0"}, "3.3.6"),
        ("ruby", {"Gemfile": "ruby '3.2.2'"}, "3.2.2"),
    ],
)
def test_version_is_read_from_repository(name, texts, expected_version):
    assert select_version(name, texts) == expected_version


@pytest.mark.parametrize(
    ("name", "texts", "version"),
    [
        ("go", {"go.mod": "go 1.21\ntoolchain go1.22.3"}, "1.22.2"),
        ("rust", {"Cargo.toml": 'edition = "2024"'}, "1.84.0"),
        ("rust", {"Cargo.toml": 'rust-version = "1.90"'}, "1.89.1"),
        ("python", {".python-version": "3.1"}, "3.12.0"),
    ],
)
def test_version_outside_declared_range_is_refused(name, texts, version):
    assert not find_tools(texts, test=PROGRAMS.get(name, name))[name].is_acceptable(version)


def test_version_of_nested_project_comes_from_nearest_pin():
    texts = {".nvmrc": "24", "apps/.nvmrc": "18", "apps/web/package.json": "{}"}
    assert select_version("node", texts, test="(cd ./apps/web && npm test)") == "18.20.8"


@pytest.mark.parametrize("entry", ["node=20", "NodeJS@20", "node 20.x", "node>=19,<21"])
def test_tools_setting_overrides_pin(entry):
    assert select_version("node", {".nvmrc": "24"}, tools=[entry]) == "20.19.3"


@pytest.mark.parametrize("entry", ["", "other::node", "https://a.example/a.conda", "../a", "a=b"])
def test_tools_setting_rejects_anything_but_package_and_version(entry):
    with pytest.raises(ValidationError, match="must be a conda-forge package"):
        RepositorySettings(tools=[entry])


@pytest.mark.parametrize(
    ("command", "texts", "expected_required", "expected_optional"),
    [
        ("CI=1 A='b c' pnpm test", {}, "node pnpm", ""),
        ("echo go to node; ls cargo", {"package.json": "{}"}, "", ""),
        ("(cd a && timeout 9 python3.12 x.py) || cargo test", {}, "make gcc python rust", ""),
        ("./gradlew test", {}, "java", ""),
        ("poetry run pytest", {}, "python poetry", ""),
        ("pip install pytest", {"cart/speedups.c": ""}, "python", "make gcc"),
        ("make test", {"Makefile": "a:\n\t@go test\n\tnpm i", "go.mod": ""}, "make", "go"),
        ("sh ci/run", {"ci/run": "bundle exec rspec", "Gemfile": ""}, "", "make ruby"),
        (
            "npm test",
            build_package_json(scripts={"test": "bun test"}) | {"bun.lock": ""},
            "node",
            "bun",
        ),
    ],
)
def test_tools_follow_from_commands(command, texts, expected_required, expected_optional):
    tools = find_tools(texts, test=command)
    assert [name for name in tools if not tools[name].is_optional] == expected_required.split()
    assert [name for name in tools if tools[name].is_optional] == expected_optional.split()


def test_tool_that_setup_installs_is_not_required():
    tools = find_tools({}, setup="pip install 'poetry==2.0' && poetry install", test="poetry run x")
    assert list(tools) == ["python"]


def test_python_without_setup_keeps_host_interpreter():
    requirement = find_tools({"setup.py": "Python :: 3.9"}, setup="", test="pytest")["python"]
    assert requirement.is_preferred("3.15.1")
