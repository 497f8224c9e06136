"""Counts what a refactor removes from the product code: lines, branches and public names."""

import ast
import asyncio
import re
import warnings
from collections import Counter
from dataclasses import dataclass, field

from app.git.repository import GitRepository
from app.text.formatting import format_code_list, format_count
from app.verification.comments import list_code_lines, strip_comments_and_strings
from app.workspace.commit_index import MAX_TEXT_BYTES
from app.workspace.path_patterns import is_code, is_test_side

BRANCH = re.compile(
    r"(?<![.\w])(?:if|elif|elsif|unless|for|while|until|case|when|catch|except|rescue|and|or)\b"
    r"|&&|\|\||\s\?\??\s"
)
PUBLIC_DEFINITION = re.compile(
    r"(?m)^export (?:default )?(?:async )?(?:function\*?|class|const|let|var|enum) (\w+)"
    r"|^(?:module\.)?exports\.(\w+) *="
    r"|^(?:func (?:\([^)\n]*\) )?|type |var |const )([A-Z]\w*)\b(?! = require)"
    r"|^ *pub (?:async )?(?:fn|struct|enum|trait|const) (\w+)"
)


@dataclass
class CodeSize:
    line_count: int = 0
    branch_count: int = 0
    public_names: Counter[str] = field(default_factory=Counter)

    def add_file(self, path: str, text: str) -> None:
        code = strip_comments_and_strings(path, text)
        self.line_count += len(list_code_lines(path, text))
        self.branch_count += len(BRANCH.findall(code))
        if path.endswith(".py"):
            self.public_names.update(_list_python_names(text))
            return
        for match in PUBLIC_DEFINITION.finditer(code):
            is_capitalized_form = match.lastindex == 3  # Only in Go does that make a name public.
            if is_capitalized_form == path.endswith(".go"):
                self.public_names[match[match.lastindex or 0]] += 1


async def describe_reduction(git: GitRepository, base: str, head: str) -> str:
    """Return a sentence on the net change in the size of the product code, or "" for none."""
    before = CodeSize()
    after = CodeSize()
    for file in (await git.diff(base, head)).files:
        for size, commit, path in ((before, base, file.old_path), (after, head, file.path)):
            if is_code(path) and not is_test_side(path) and file.hunks:
                content = await git.read_file(commit, path) or b""
                text = content[:MAX_TEXT_BYTES].decode("utf-8-sig", errors="replace")
                await asyncio.to_thread(size.add_file, path, text)
    return format_reduction(before, after)


def format_reduction(before: CodeSize, after: CodeSize) -> str:
    sentences = []
    for verb, larger, smaller in (("Removes", before, after), ("Adds", after, before)):
        parts = []
        if (line_count := larger.line_count - smaller.line_count) > 0:
            parts.append(format_count(line_count, "line of code", "lines of code"))
        if (branch_count := larger.branch_count - smaller.branch_count) > 0:
            parts.append(format_count(branch_count, "branch", "branches"))
        if names := sorted(larger.public_names - smaller.public_names):
            parts.append(f"{format_count(len(names), 'public name')} ({format_code_list(names)})")
        if parts:
            sentences.append(f"{verb} {', '.join(parts)}.")
    return " ".join(sentences)


def _list_python_names(text: str) -> list[str]:
    try:
        with warnings.catch_warnings(action="ignore"):
            module = ast.parse(text)
    except SyntaxError, ValueError, RecursionError:
        return []
    return _list_definitions(module.body, "")


def _list_definitions(statements: list[ast.stmt], prefix: str) -> list[str]:
    names = []
    for statement in statements:
        match statement:
            case ast.FunctionDef(name=name) | ast.AsyncFunctionDef(name=name):
                names.append(prefix + name)
            case ast.ClassDef(name=name, body=body):
                names += [prefix + name, *_list_definitions(body, f"{prefix}{name}.")]
            case ast.Assign(targets=[ast.Name(id=name)]) | ast.AnnAssign(target=ast.Name(id=name)):
                names.append(prefix + name)
    return [name for name in dict.fromkeys(names) if not re.search(r"(?:^|\.)_", name)]
