"""Reading convention files from a commit, and selecting those for a prompt."""

import pytest

from app.domain.context.conventions import Convention, ConventionScope, remove_duplicates
from app.jobs.stages.convention_loader import ConventionFileReader, select_for_prompt
from tests.support.repositories.git import LocalRepo, Symlink


async def read_conventions(tmp_path, files):
    origin = LocalRepo.create(tmp_path / "origin", {"README.md": "hello\n"})
    commit = origin.commit(files)
    git = await origin.open_or_create_job_repository(tmp_path)
    conventions = await ConventionFileReader(git, commit).read_conventions()
    return {(str(item.scope), item.text.strip()) for item in remove_duplicates(conventions)}


async def test_read_conventions_gives_each_file_its_scope(tmp_path):
    files = {
        "AGENTS.md": "\ufeffagents\r\n",
        "claude.md": "claude".encode("utf-16"),
        "GEMINI.md": "gemini",
        ".cursorrules": "cursor",
        ".github/copilot-instructions.md": "copilot",
        ".github/CONTRIBUTING.md": "contributing",
        ".github/instructions/a.instructions.md": '---\napplyTo: "**/*.{ts,tsx}, x/**"\n---\nts',
        ".cursor/rules/a.mdc": "---\r\nglobs: *.py,*.pyi\r\nalwaysApply: false\r\n---\r\npython",
        ".cursor/rules/b.mdc": "---\nglobs: *.py\nalwaysApply: true\n---\nalways",
        ".cursor/rules/c.mdc": "---\ndescription: Database migrations\nglobs:\n---\non demand",
        ".claude/rules/a.md": '---\npaths:\n  - "api/**" # The server.\n  - lib\n---\napi',
        "web/.cursor/rules/a.mdc": '---\nglobs: ["src/**"]\n---\nweb source',
        "tests/AGENTS.md": "tests",
        "docs/agents.md": "a manual page",
        "node_modules/a/AGENTS.md": "another project",
    }

    root_texts = ("agents", "claude", "gemini", "cursor", "copilot", "contributing", "always")
    assert await read_conventions(tmp_path, files) == {
        *(("all files", text) for text in root_texts),
        ("**/*.{ts,tsx}, x/**", "ts"),
        ("*.py, *.pyi", "python"),
        ("Database migrations", "on demand"),
        ("api/**, lib", "api"),
        ("src/** in web/", "web source"),
        ("tests/", "tests"),
    }


async def test_read_conventions_follows_symlinks_and_imports(tmp_path):
    files = {
        "AGENTS.md": Symlink("meta/rules.md"),
        "meta/rules.md": "shared",
        "CLAUDE.md": "@AGENTS.md\n@meta/style.md\n",
        "meta/style.md": "style @../CLAUDE.md `@unused.md`",
        "meta/unused.md": "unused",
        "tests/AGENTS.md": Symlink("../AGENTS.md"),
        "GEMINI.md": Symlink("GEMINI.md"),
        "web/AGENTS.md": Symlink("/etc/hostname"),
        ".cursor/rules": Symlink("../meta/cursor"),
        "meta/cursor/a.mdc": "linked directory",
    }

    assert await read_conventions(tmp_path, files) == {
        ("all files", "shared"),
        ("all files", "style @../CLAUDE.md `@unused.md`"),
        ("all files", "linked directory"),
    }


@pytest.mark.parametrize(
    ("scope", "changed_paths", "is_selected"),
    [
        (ConventionScope("tests/"), ["tests/a.py"], True),
        (ConventionScope("tests/"), ["tests2/a.py", "src/tests/a.py"], False),
        (ConventionScope("tests/"), None, True),
        (ConventionScope("web/", ("src/**",)), ["web/src/a.ts"], True),
        (ConventionScope("web/", ("src/**",)), ["src/a.ts"], False),
        (ConventionScope.from_patterns(["**/*.{ts,tsx}"]), ["web/a.tsx"], True),
        (ConventionScope.from_patterns(["./src"]), ["src/a.py"], True),
        (ConventionScope.from_patterns(["app/[id]"]), ["app/[id]/page.tsx"], True),
        (ConventionScope.from_patterns(["**"]), [], True),
        (ConventionScope(topic="Migrations"), None, False),
    ],
)
def test_select_for_prompt_keeps_conventions_of_changed_paths(scope, changed_paths, is_selected):
    convention = Convention(scope, "source", "text")

    assert (select_for_prompt([convention], changed_paths) == [convention]) is is_selected


def test_select_for_prompt_over_limit_keeps_root_convention():
    nested = [Convention(ConventionScope(f"{n}/"), "AGENTS.md", "x" * 10_000) for n in range(50)]
    root = Convention(ConventionScope(), "AGENTS.md", "x" * 10_000)

    assert select_for_prompt([*nested, root], None) == [*nested[:3], root]
