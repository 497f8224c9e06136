import pytest

from bots.review.dependencies.parsers import parse_versions

SCOPED = {"@s/a": {"1.2.0"}}
PLAIN = {"a": {"1.2.0"}}
FILES = [
    (
        "web/package-lock.json",
        '{"packages": {"": {"version": "9"}, "node_modules/b/node_modules/@s/a":\n'
        '{"version": "1.2.0"}, "node_modules/link": {"link": true}}}',
        SCOPED,
    ),
    (
        "package-lock.json",
        '{"dependencies": {"a": {"version": "1", "dependencies": {"a": {"version": "2"}}}}}',
        {"a": {"1", "2"}},
    ),
    ("yarn.lock", '# v1\n\n"@s/a@^1.0.0", "@s/a@^1.1.0":\n  version "1.2.0"\n', SCOPED),
    ("yarn.lock", '__metadata:\n  version: 8\n\n"a@npm:^1.0.0":\n  version: 1.2.0\n', PLAIN),
    ("pnpm-lock.yaml", "packages:\n\n  /@s/a/1.2.0_b@2.0.0:\n    dev: true\n", SCOPED),
    ("pnpm-lock.yaml", "importers:\n  apps/2d:\npackages:\n  '@s/a@1.2.0(b@2.0.0)': {}\n", SCOPED),
    ("bun.lock", '{\n  "packages": {\n    "@s/a": ["@s/a@1.2.0", "", {}, "sha512-x"],\n', SCOPED),
    ("uv.lock", '[[package]]\nname = "a"\nversion = "1.2.0"\n', PLAIN),
    ("pylock.toml", '[[packages]]\nname = "a"\nversion = "1.2.0"\n', PLAIN),
    ("Pipfile.lock", '{"_meta": {"x": 1}, "develop": {"a": {"version": "==1.2.0"}}}', PLAIN),
    ("composer.lock", '{"packages-dev": [{"name": "a", "version": "1.2.0"}]}', PLAIN),
    ("Gemfile.lock", "GEM\n  specs:\n    a (1.2.0)\n      b (>= 1)\n", PLAIN),
    ("go.sum", "x.y/a v1.0.0/go.mod h1:x\nx.y/a v1.2.0 h1:x\n", {"x.y/a": {"v1.2.0"}}),
    ("go.mod", "go 1.22\nrequire (\n\tx.y/a v1.2.0 // indirect\n)\n", {"x.y/a": {"v1.2.0"}}),
    ("package.json", '{"version": "9", "devDependencies": {"a": "^1"}}', {"a": {"^1"}}),
    ("Cargo.toml", '[target.unix.dev-dependencies]\na = {version = "1.2.0"}\n', PLAIN),
    ("Pipfile", '[packages]\na = "1.2.0"\n', PLAIN),
    (
        "pyproject.toml",
        '[project]\ndependencies = ["A_b>=1"]\n'
        '[dependency-groups]\ndev = ["a==1.2.0", {include-group = "x"}]\n',
        PLAIN | {"a-b": {">=1"}},
    ),
    ("requirements/dev.txt", "-r base.txt\n# b==1\na==1.2.0 \\\n  --hash=sha256:0\n", PLAIN),
]


@pytest.mark.parametrize("is_from_windows", [False, True])
@pytest.mark.parametrize(("path", "text", "expected"), FILES)
def test_parse_versions_known_format_returns_packages(path, text, expected, is_from_windows):
    content = text.replace("\n", "\r\n").encode("utf-8-sig") if is_from_windows else text.encode()

    assert parse_versions(path, content) == expected


@pytest.mark.parametrize(
    ("path", "content"),
    [("flake.lock", b"{}"), ("uv.lock", b"x"), ("package.json", b"[]"), ("yarn.lock", b"\xff")],
)
def test_parse_versions_unknown_or_invalid_file_returns_none(path, content):
    assert parse_versions(path, content) is None
