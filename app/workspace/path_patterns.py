"""Classifies a file as code, test, configuration or manifest by its path."""

import posixpath
import re
from collections.abc import Callable, Collection, Iterable
from fnmatch import translate
from functools import lru_cache

MAX_CACHED_DIRECTORIES = 16  # A tree's paths are sorted, so those of one directory are adjacent.

_WILDCARD = re.compile(r"[*?\[]")


def compile_path_matcher(patterns: str) -> Callable[[str], bool]:
    """Return a predicate for paths, given space-separated glob `patterns`.

    A pattern `name` matches a file's name, and `name/` matches any of its parent directories.
    """
    globs = patterns.split()
    matches_file = _compile_globs([glob for glob in globs if not glob.endswith("/")])
    matches_directory = _compile_globs([glob[:-1] for glob in globs if glob.endswith("/")])

    @lru_cache(MAX_CACHED_DIRECTORIES)
    def matches_any_parent(directory: str) -> bool:
        return any(map(matches_directory, directory.split("/")))

    def matches(path: str) -> bool:
        directory, slash, name = path.rpartition("/")
        return matches_file(name) or bool(slash and matches_any_parent(directory))

    return matches


def _compile_globs(globs: Collection[str]) -> Callable[[str], bool]:
    """Return a predicate for names. It runs on each file of a tree, so it avoids slow patterns."""
    names = {glob for glob in globs if not _WILDCARD.search(glob)}
    suffix_globs = {glob for glob in globs if glob[0] == "*" and not _WILDCARD.search(glob, 1)}
    suffixes = tuple(glob[1:] for glob in suffix_globs)
    other_globs = sorted(set(globs) - names - suffix_globs)
    pattern = re.compile("|".join(map(translate, other_globs)) or "(?!)")  # "(?!)" matches nothing.
    return lambda name: name in names or name.endswith(suffixes) or pattern.match(name) is not None


_CODE_EXTENSIONS = (
    "py pyi js jsx mjs cjs ts tsx mts cts vue svelte go rs rb java kt swift c h cc cpp hpp cs php "
    "ex exs sh bash scala groovy dart lua pl pm r R jl hs ml clj erl zig m mm fs"
)
is_code = compile_path_matcher(" ".join(f"*.{suffix}" for suffix in _CODE_EXTENSIONS.split()))
is_prose = compile_path_matcher("*.md *.rst *.adoc README* LICENSE* CHANGE*")
# Files that ship with a project, but are not its product.
is_auxiliary = compile_path_matcher(
    "doc/ docs/ example/ examples/ sample/ samples/ demo/ demos/ bench/ benchmarks/ scripts/ "
    "tools/ fixtures/ templates/ vendor/ _vendor/ third_party/ node_modules/ .*/"
)

_TEST_NAMES = (
    "test_*.py *_test.py test.py tests.py *.test.* *.spec.* test.*js test.*ts *_test.go tests.rs "
    "*_spec.rb *_test.rb *Test.java *Test.kt *Test.php *_test.exs test_*.sh *_test.sh"
)
is_named_as_test = compile_path_matcher(_TEST_NAMES)
_is_test_support = compile_path_matcher(
    "*.py testdata/ fixtures/ __fixtures__/ __snapshots__/ __mocks__/ helpers/ support/ common/"
)

# Tests, with their helpers and data.
is_test_side = compile_path_matcher(
    f"{_TEST_NAMES} test/ tests/ __tests__/ spec/ testdata/ __snapshots__/ __mocks__/"
)

# Files that decide which tests run and what counts as passing, or that can replace the runner.
is_test_configuration = compile_path_matcher(
    "conftest.py pytest.ini .pytest.ini pytest.toml .pytest.toml tox.ini noxfile.py "
    "sitecustomize.py usercustomize.py *.pth pytest.py unittest.py _pytest/ entry_points.txt "
    ".mocharc* jest.config.* jest.setup.* vitest.config.* vitest.setup.* vitest.workspace.* "
    "ava.config.* .npmrc node_modules/ .cargo/ .rspec phpunit.xml*"
)

# Setup output that depends only on the manifests, and so is valid for any version of the source.
_PACKAGE_OUTPUT_PATTERNS = (
    "node_modules/ .yarn/ .pnp.* .pnpm-store/ vendor/ *.egg-info/ .eggs/ _version.py .husky/ "
    "*.lock package-lock.json npm-shrinkwrap.json pnpm-lock.yaml bun.lockb go.sum go.work.sum"
)
is_package_output = compile_path_matcher(_PACKAGE_OUTPUT_PATTERNS)

# Files that determine which packages setup installs.
is_manifest = compile_path_matcher(
    f"{_PACKAGE_OUTPUT_PATTERNS} pyproject.toml setup.py setup.cfg *requirements*.txt "
    "*requirements*.in *constraints*.txt requirements/ Pipfile pylock*.toml uv.toml "
    ".python-version package.json pnpm-workspace.yaml .npmrc .yarnrc* patches/ *.prisma go.mod "
    "go.work Cargo.toml rust-toolchain* .cargo/ Gemfile *.gemspec *.whl *.tgz pom.xml .mvn/ "
    "*.gradle *.gradle.kts gradle.properties gradle.lockfile gradle/"
)


def is_test(path: str) -> bool:
    """Return whether `path` can be passed to a test runner."""
    return (
        is_code(path)
        and is_test_side(path)
        and (is_named_as_test(path) or not _is_test_support(path))
    )


def list_parent_directories(path: str) -> list[str]:
    """Return the parent directories of `path`, outermost first, each with a trailing slash."""
    return [path[: slash.end()] for slash in re.finditer("/", path)]


def find_paths_in_command(command: str | None, paths: Iterable[str]) -> set[str]:
    """Return the `paths` that `command` runs or reads by name, such as a script."""
    words = {posixpath.normpath(word) for word in re.findall(r"[\w./@+-]+", command or "")}
    implicit_files = {
        "make": ("Makefile", "GNUmakefile", "makefile"),
        "just": ("justfile", "Justfile"),
    }
    words.update(
        name for program, names in implicit_files.items() if program in words for name in names
    )
    return words.intersection(paths)
