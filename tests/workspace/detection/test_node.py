"""The commands that are derived for Node packages and workspaces."""

import json

import pytest

from app.workspace.detection.discovery import find_projects, select_files_to_read
from app.workspace.detection.files import ProjectFiles
from app.workspace.detection.model import DetectionContext


def build_manifest(scripts=None, **fields):
    return json.dumps({"scripts": scripts or {}, "devDependencies": {"a": "1"}, **fields})


def build_workflow(*commands):
    steps = [{"run": command} for command in commands]
    workflow = {"on": "push", "jobs": {"test": {"runs-on": "ubuntu-latest", "steps": steps}}}
    return {".github/workflows/ci.yml": json.dumps(workflow)}


def detect_projects(files):
    texts = {path: files[path] for path in select_files_to_read(files)}
    return find_projects(ProjectFiles(files, texts), DetectionContext())


def detect_project(scripts=None, files=None, **fields):
    return detect_projects({"package.json": build_manifest(scripts, **fields), **(files or {})})[0]


def get_text(command):
    return command.text if command else None


@pytest.mark.parametrize(
    ("files", "package_manager", "expected_setup", "expected_test"),
    [
        ({}, None, "npm install", "npm test"),
        ({"package-lock.json": ""}, None, "npm ci", "npm test"),
        ({"pnpm-lock.yaml": ""}, None, "pnpm install --frozen-lockfile", "pnpm test"),
        ({}, "pnpm@10.1.0", "pnpm install --no-frozen-lockfile", "pnpm test"),
        ({"bun.lockb": ""}, None, "bun install --frozen-lockfile", "bun run test"),
        ({"yarn.lock": ""}, None, "yarn install --frozen-lockfile --ignore-engines", "yarn test"),
        ({"yarn.lock": ""}, "yarn@4.1.0", "yarn install --immutable", "yarn test"),
        ({"yarn.lock": "#\r\n__metadata:"}, None, "yarn install --immutable", "yarn test"),
        ({"yarn.lock": "", "package-lock.json": ""}, "npm@11.0.0", "npm ci", "npm test"),
        (
            {"yarn.lock": "", "package-lock.json": "", **build_workflow("npm ci --force")},
            None,
            "npm ci --force",
            "npm test",
        ),
        (
            {"package-lock.json": "", **build_workflow("npm install", "npm install -g a")},
            None,
            "npm install --no-save",
            "npm test",
        ),
    ],
)
def test_detect_package_manager(files, package_manager, expected_setup, expected_test):
    project = detect_project({"test": "jest"}, files, packageManager=package_manager)
    assert (project.setup.text, project.test.text) == (expected_setup, expected_test)


@pytest.mark.parametrize("lock_file", ["package-lock.json", "pnpm-lock.yaml", "bun.lock"])
def test_detect_lock_update_runs_no_scripts(lock_file):
    project = detect_project(files={lock_file: ""})
    assert project.lock_files == (lock_file,)
    assert "--ignore-scripts" in project.lock.text


def test_detect_without_lock_file_has_no_lock_update():
    assert detect_project().lock is None


@pytest.mark.parametrize(
    ("scripts", "expected_test", "expected_checks"),
    [
        ({"test": "xo && ava && tsd"}, "npx ava", ["npx xo", "npx tsd"]),
        ({"test": "eslint --fix .; A='b c' mocha"}, "A='b c' npx mocha", ["npx eslint ."]),
        (
            {"test": "standard && tape '*.js' | tap-spec"},
            """npm exec -c 'tape '"'"'*.js'"'"' | tap-spec'""",
            ["npx standard"],
        ),
        (
            {
                "pretest": "npm run lint",
                "lint": "node lint.js",
                "test": "npm run -s unit",
                "unit": "nyc tape test",
                "posttest": "npx npm@'>=10.2' audit --production",
            },
            "npm run unit",
            ["npm run lint"],
        ),
        (
            {"test": "npm run build && tsc --noEmit && jest && npm run size"}
            | {"build": "node build.js", "size": "node size.js"},
            "npm run build && npx jest",
            ["npm run build && npx tsc --noEmit"],
        ),
        (
            {"test": "run-p test:*", "test:unit": "jest", "test:types": "tsc -p types"}
            | {"test:browser": "karma start", "test:unit:watch": "jest --watch"},
            "npm run test:unit",
            ["npm run test:types"],
        ),
        (
            {"test": 'pnpm run "/^test:.*/"', "test:a": "vitest", "test:b": "biome check"},
            "npm run test:a",
            ["npm run test:b"],
        ),
        ({"test": "eslint . && cd a && mocha"}, "npm exec -c 'cd a && mocha'", ["npx eslint ."]),
        ({"test": "mocha || node retry.js && jest"}, "npm test", []),
        ({"test": "mocha -g 'a && eslint'"}, "npm test", []),
        ({"test": "node run.js && node other.js"}, "npm test", []),
        ({"test": "jest --watch"}, "npx jest", []),
        ({"test": "nx test"}, "npm test", []),
        ({"test": "jest && npm run test:browser", "test:browser": "vitest"}, "npm test", []),
        ({"test": "karma start"}, "npm test", []),
        ({"test": "npm test && npm test"}, "npm test", []),
        ({"test": "eslint ."}, None, ["npm test"]),
        ({"test": 'echo "Error: no test specified" && exit 1'}, None, []),
        ({"test:unit": "jest", "typecheck": "tsc"}, "npm run test:unit", ["npm run typecheck"]),
    ],
)
def test_detect_separates_tests_from_checks(scripts, expected_test, expected_checks):
    project = detect_project(scripts)
    assert get_text(project.test) == expected_test
    assert [check.text for check in project.checks] == expected_checks


def test_detect_scripts_that_multiply_stops_expanding():
    scripts = {f"s{index}": " && ".join([f"npm run s{index + 1}"] * 50) for index in range(9)}
    project = detect_project({"test": "npm run s0", **scripts, "s9": "jest"})
    assert project.test.text == "npm test"


@pytest.mark.parametrize(
    ("script", "fields", "expected"),
    [
        ("vitest run", {}, "npm test -- {files}"),
        ("xo && cross-env A=1 ava", {}, "npx cross-env A=1 ava {files}"),
        ("tsc && mocha", {}, "npm test -- {files}"),
        ("mocha test/*.js", {}, None),
        ("c8 --100 node --test", {}, None),
        ("jest && jest --env=jsdom", {}, None),
        ("jest", {"jest": {"coverageThreshold": {}}}, None),
    ],
)
def test_detect_test_files_only_if_runner_can_select(script, fields, expected):
    assert get_text(detect_project({"test": script}, **fields).test_files) == expected


@pytest.mark.parametrize(
    ("specifier", "ci_commands", "expected_test"),
    [
        ("../dist/index.js", [], "npm run build && npm test"),
        ("..", [], "npm run build && npm test"),
        ("cart", ["npm run build", "npm test"], "npm run build && npm test"),
        ("cart", ["npx prisma generate && npm test"], "npx prisma generate && npm test"),
        ("cart", ["npm test", "npm run build"], "npm test"),
        ("../src/index.js", ["npm run build", "npm test"], "npm test"),
    ],
)
def test_detect_builds_only_if_tests_need_it(specifier, ci_commands, expected_test):
    files = {"test/a.js": f'require("{specifier}")', **build_workflow(*ci_commands)}
    project = detect_project({"test": "mocha", "build": "rollup -c"}, files, main="dist/index.js")
    assert project.test.text == expected_test


@pytest.mark.parametrize(
    ("files", "expected_test"),
    [
        ({"a.test.ts": 'import "bun:test"', "bun.lock": ""}, "bun test"),
        ({"a.test.js": "", **build_workflow("npm ci", "npx ava --serial")}, "npx ava --serial"),
        ({"a.js": ""}, None),
    ],
)
def test_detect_without_test_script_finds_runner(files, expected_test):
    assert get_text(detect_project(files=files).test) == expected_test


@pytest.mark.parametrize(
    ("script", "test_source", "expected_setup"),
    [
        ("mocha", "", "PUPPETEER_SKIP_DOWNLOAD=true npm ci"),
        ("mocha", 'require("puppeteer")', "npm ci"),
        ("karma start", "", "npm ci"),
    ],
)
def test_detect_skips_only_unused_browser_download(script, test_source, expected_setup):
    files = {"package-lock.json": '{"node_modules/puppeteer": {}}', "test/a.js": test_source}
    assert detect_project({"test": script}, files).setup.text == expected_setup


def build_workspace(root_script, **member_fields):
    return {
        "package.json": build_manifest({"test": root_script, "build": "pnpm -r build"}),
        "pnpm-lock.yaml": "",
        "pnpm-workspace.yaml": "packages: ['packages/*', '!packages/private']",
        "packages/a/package.json": build_manifest({"test": "xo && ava"}, **member_fields),
        "packages/private/package.json": build_manifest(),
    }


@pytest.mark.parametrize(
    ("root_script", "expected_tests"),
    [
        ("eslint . && pnpm -r test", [None, "pnpm exec ava", None]),
        ("turbo run test", [None, "pnpm exec ava", None]),
        ("vitest", ["pnpm test", None, None]),
        ("node smoke.js", ["pnpm test", "pnpm exec ava", None]),
    ],
)
def test_detect_workspace_runs_each_test_once(root_script, expected_tests):
    projects = detect_projects(build_workspace(root_script))
    assert projects[0].members == ("packages/a",)
    assert [get_text(project.test) for project in projects] == expected_tests


@pytest.mark.parametrize("root_script", ["turbo run test", "pnpm build && pnpm -r test"])
def test_detect_workspace_with_built_members_builds_in_setup(root_script):
    root, *_ = detect_projects(build_workspace(root_script, main="dist/index.js"))
    assert root.setup.text == "pnpm install --frozen-lockfile && pnpm run build"
