import pytest

from app.domain.changes.symlinks import TreeWithSymlinks, find_protected_paths
from app.settings.sections.repository import RepositorySettings

is_protected = RepositorySettings().is_protected


@pytest.mark.parametrize(
    ("links", "expected_paths", "other_paths"),
    [
        ({"AGENTS.md": "docs/rules.md"}, "docs/rules.md docs/RULES.md", "docs/other.md rules.md"),
        ({"src/AGENTS.md": "../a.md", "a.md": "./b.md"}, "a.md b.md", "src/a.md"),
        (
            {".codex": "tools/agent"},
            "tools/agent/config.toml tools/agent/new/file",
            "tools/agents tools/x",
        ),
        ({"AGENTS.md": "doc/x.md", "doc": "site/doc"}, "doc site/doc/x.md", "site/doc/y.md"),
        ({".github": "meta"}, ".github meta/workflows/ci.yml", "meta/FUNDING.yml"),
        ({".codex": "a", "a/prompt": "../b/text"}, "b/text a/prompt", "b/other"),
        ({"AGENTS.md": "x", "x": "y", "y": "x"}, "x y", "z"),
        ({"AGENTS.md": "/etc/rules", "a/AGENTS.md": "../../rules"}, "AGENTS.md", "etc/rules rules"),
        ({".codex/root": "..", "a/b": "../b", "b/a": "../a"}, ".codex/root", "main.py a/main.py"),
        ({"README.md": "docs/index.md"}, "", "README.md docs/index.md"),
    ],
)
def test_find_protected_paths_follows_symlinks(links, expected_paths, other_paths):
    changed_paths = [*expected_paths.split(), *other_paths.split()]
    tree = TreeWithSymlinks(changed_paths, links)

    assert find_protected_paths(changed_paths, is_protected, tree, tree) == set(
        expected_paths.split()
    )


def test_find_protected_paths_new_directory_link_is_protected():
    base = TreeWithSymlinks(["meta/workflows/ci.yml"], {})
    head = TreeWithSymlinks(["meta/workflows/ci.yml", ".github"], {".github": "meta"})

    assert find_protected_paths([".github"], is_protected, base, head) == {".github"}


def test_find_protected_paths_new_link_does_not_protect_its_target():
    base = TreeWithSymlinks(["README.md"], {})
    head = TreeWithSymlinks(["README.md", "AGENTS.md"], {"AGENTS.md": "README.md"})

    assert find_protected_paths(head.paths, is_protected, base, head) == {"AGENTS.md"}
