"""Reclassifies changed files as test or production code where paths are ambiguous."""

import asyncio
import posixpath
import re
from dataclasses import dataclass, replace

from app.domain.changes.diff import FileDiff
from app.git.objects import EXECUTABLE_MODE
from app.verification.comments import is_same_code, strip_comments
from app.verification.mentions import find_mentioning_files
from app.verification.test_changes import ChangeAnalysis
from app.workspace.clean_workspace import CleanWorkspace
from app.workspace.path_patterns import (
    compile_path_matcher,
    is_auxiliary,
    is_code,
    is_manifest,
    is_named_as_test,
    is_prose,
    is_test_side,
)

MAX_READ_FILES = 100
_is_in_fixture_directory = compile_path_matcher(
    "*fixture*/ sample/ samples/ example/ examples/ test[-_]*/ golden/ snapshots/ "
    "cassettes/ corpus/ mocks/"
)


@dataclass(frozen=True)
class PathMentions:
    """Which parts of a file's path some code contains."""

    path: bool
    name: bool
    directory: bool
    stem: bool

    @classmethod
    def from_code(cls, code: str, file_path: str) -> PathMentions:
        directory, name = posixpath.split(file_path)
        return cls(
            path=_has_word(code, file_path),
            name=_has_word(code, name),
            directory=_has_path_segment(code, posixpath.basename(directory)),
            stem=_has_path_segment(code, posixpath.splitext(name)[0]),
        )


async def classify_changed_files(
    workspace: CleanWorkspace, change: ChangeAnalysis
) -> ChangeAnalysis:
    """Return `change` with its `test_data` and `product_in_test_directories` filled in."""
    test_data = await _find_test_data(workspace, change)
    product = await _find_product_in_test_directories(workspace, change)
    return replace(change, test_data=tuple(test_data), product_in_test_directories=tuple(product))


async def is_comment_only_change(workspace: CleanWorkspace, change: ChangeAnalysis) -> bool:
    """Return whether the non-test code of `change` alters only comments and whitespace."""
    for file in change.diff.files:
        if file in change.changed_test_and_support_files or file in change.test_data:
            continue
        if file.status != "modified" or file.binary or file.mode != file.old_mode:
            return False
        old_text = await workspace.commit_index.read_text(change.base, file.path)
        new_text = await workspace.commit_index.read_text(change.head, file.path)
        is_too_large = not old_text and not new_text
        if is_too_large or not await asyncio.to_thread(is_same_code, file.path, old_text, new_text):
            return False
    return True


async def _find_test_data(workspace: CleanWorkspace, change: ChangeAnalysis) -> list[FileDiff]:
    candidates = [
        file for file in change.diff.files if await _may_be_test_data(workspace, change, file)
    ]
    if not candidates:
        return []
    words = {word for file in candidates for word in _get_search_words(file.path)}
    names = {posixpath.basename(file.path) for file in candidates}
    # The old product code decides: what the change's own code reads cannot make the old code pass.
    referencing_files = await find_mentioning_files(workspace.git, change.base, names)
    referencing_files += await find_mentioning_files(workspace.git, change.base, words)
    product_code = await _read_code(
        workspace, change.base, list(filter(_is_product, referencing_files))
    )

    changed_tests = [
        file.path for file in change.changed_test_and_support_files if is_code(file.path)
    ]
    test_paths = [*changed_tests, *change.inline_tests] or list(
        filter(is_test_side, referencing_files)
    )
    test_code = await _read_code(workspace, change.head, test_paths)
    sources = filter(
        _is_product, filter(is_code, await workspace.commit_index.list_files(change.base))
    )
    source_words = {
        word for path in sources for word in re.split(r"[/.]", posixpath.splitext(path)[0])
    }
    calls_product = not source_words.isdisjoint(re.findall(r"[\w-]+", test_code))

    def select_test_data() -> list[FileDiff]:
        return [
            file
            for file in candidates
            if is_test_data(file, product_code, test_code, calls_product=calls_product)
        ]

    return await asyncio.to_thread(select_test_data)


async def _may_be_test_data(
    workspace: CleanWorkspace, change: ChangeAnalysis, file: FileDiff
) -> bool:
    if file in change.changed_test_and_support_files or file.path in change.configuration_paths:
        return False
    if _is_in_fixture_directory(file.path) and (file.status == "added" or not is_code(file.path)):
        return True
    if is_code(file.path) or is_manifest(file.path) or file.mode == EXECUTABLE_MODE:
        return False
    return "." in file.path or not (
        await workspace.commit_index.read_text(change.head, file.path)
    ).startswith("#!")


def is_test_data(file: FileDiff, product_code: str, test_code: str, *, calls_product: bool) -> bool:
    """Return whether `file` is an input of the tests, rather than something that the product reads.

    Without `calls_product`, the tests check the file itself, so an edit to it can be the fix.
    """
    product = PathMentions.from_code(product_code, file.path)
    tests = PathMentions.from_code(test_code, file.path)
    has_only_same_name = tests.path and "/" in file.path and not product.directory
    if product.path or (product.name and not has_only_same_name):
        return False
    if _is_in_fixture_directory(file.path) and not product.directory:
        return True
    is_located_by_product = product.directory or product.stem
    if file.status == "added":
        return tests.name or tests.directory or not is_located_by_product
    if not calls_product:
        return False
    if is_located_by_product:
        return tests.path or (tests.directory and tests.name)
    return tests.name or tests.directory


async def _find_product_in_test_directories(
    workspace: CleanWorkspace, change: ChangeAnalysis
) -> list[str]:
    """Return the edited modules, such as `shop/test/client.py`, that product code imports."""
    product = []
    for file in change.changed_test_and_support_files:
        is_module = (
            is_code(file.path)
            and not is_named_as_test(file.path)
            and file.path not in change.configuration_paths
        )
        if not is_module or file.status != "modified" or file.path.count("/") < 1:
            continue
        segments = posixpath.splitext(file.path)[0].removesuffix("/__init__").split("/")[-2:]
        references = {"/".join(segments), ".".join(segments)} if len(segments) == 2 else set()
        referencing_files = list(
            filter(_is_product, await find_mentioning_files(workspace.git, change.base, references))
        )
        lines = (await _read_code(workspace, change.base, referencing_files)).splitlines()
        imports = "\n".join(
            line for line in lines if re.search(r"\b(?:import|require|from)\b", line)
        )
        if any(reference in imports for reference in references):
            product.append(file.path)
    return product


def _is_product(path: str) -> bool:
    return not (
        is_test_side(path)
        or is_auxiliary(path)
        or is_manifest(path)
        or is_prose(path)
        or "conftest" in path
    )


async def _read_code(workspace: CleanWorkspace, commit: str, paths: list[str]) -> str:
    texts = []
    for path in list(dict.fromkeys(paths))[:MAX_READ_FILES]:
        text = await workspace.commit_index.read_text(commit, path)
        texts.append(await asyncio.to_thread(strip_comments, path, text))
    return "\n".join(texts)


def _get_search_words(path: str) -> list[str]:
    directory, name = posixpath.split(path)
    return [posixpath.basename(directory), posixpath.splitext(name)[0]]


def _has_word(code: str, word: str) -> bool:
    return bool(re.search(rf"(?<![\w-]){re.escape(word)}(?![\w-])", code))


def _has_path_segment(code: str, segment: str) -> bool:
    return bool(segment and re.search(rf"""["'`/]{re.escape(segment)}["'`/]""", code))
