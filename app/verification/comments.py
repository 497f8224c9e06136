"""Separates source code from its comments and whitespace."""

import ast
import re
import warnings
from contextlib import suppress

lazy from pygments.lexers import get_lexer_for_filename
lazy from pygments.util import ClassNotFound

from app.workspace.path_patterns import compile_path_matcher

MAX_LEXED_CHARACTERS = 300_000
# Comments that a compiler or the kernel acts on.
DIRECTIVE = re.compile(r"#!|//go:|// ?\+build|//export |/// ?<reference|# ?frozen_string_literal")
_is_free_form = compile_path_matcher(
    "*.js *.mjs *.cjs *.ts *.mts *.cts *.go *.rs *.java *.kt *.c *.h *.cc *.cpp *.cs *.css *.json"
)


def is_same_code(path: str, old_text: str, new_text: str) -> bool:
    """Return whether two versions of the file `path` differ only in comments and whitespace."""
    if path.endswith(".py") and old_text.startswith("#!") == new_text.startswith("#!"):
        with (
            suppress(SyntaxError, ValueError, RecursionError, MemoryError),
            warnings.catch_warnings(action="ignore"),
        ):
            return ast.dump(ast.parse(old_text)) == ast.dump(ast.parse(new_text))
    old_tokens = _get_code_tokens(path, old_text)
    return old_tokens is not None and old_tokens == _get_code_tokens(path, new_text)


def strip_comments(path: str, text: str) -> str:
    """Return `text` without comments and docstrings, or unchanged if its language is unknown."""
    tokens = _tokenize(path, text)
    return (
        text
        if tokens is None
        else "".join(value for kind, value in tokens if kind not in ("comment", "docstring"))
    )


def strip_comments_and_strings(path: str, text: str) -> str:
    tokens = _tokenize(path, text) or [("code", text)]
    return "".join(value if kind == "code" else "\n" * value.count("\n") for kind, value in tokens)


def list_code_lines(path: str, text: str) -> dict[int, str]:
    """Return each line of `text` that contains code, without its comments, by line number."""
    text = text.replace("\r", "")  # Git counts only line feeds.
    tokens = _tokenize(path, text) or [("code", text)]
    code = "".join(
        "\n" * value.count("\n") if kind in ("comment", "docstring") else value
        for kind, value in tokens
    )
    return {number: line for number, line in enumerate(code.split("\n"), 1) if line.strip()}


def _get_code_tokens(path: str, text: str) -> list[str] | None:
    """Line breaks are kept, since they end statements in most languages."""
    tokens = _tokenize(path, text)
    if tokens is None:
        return None
    is_free_form = _is_free_form(path)
    code: list[str] = []
    whitespace = ""
    for kind, value in tokens:
        if kind == "comment":
            whitespace += "\n" * value.count("\n")
        elif kind == "code" and not value.strip():
            whitespace += value
        else:
            if "\n" in whitespace and code:
                code.append("\n")
            if not is_free_form:
                code.append(whitespace.rpartition("\n")[2])
            code.append(value)
            whitespace = ""
    return code


def _tokenize(path: str, text: str) -> list[tuple[str, str]] | None:
    """Return (kind, text) pairs, where kind is "comment", "docstring", "string" or "code"."""
    if len(text) > MAX_LEXED_CHARACTERS:
        return None
    try:
        lexer = get_lexer_for_filename(re.sub(r"\.[cm]([jt]s)$", r".\1", path), stripnl=False)
    except ClassNotFound:
        return None
    tokens = []
    for token_type, value in lexer.get_tokens(text):
        category = str(token_type).removeprefix("Token.")
        if (
            category.startswith("Comment")
            and "Preproc" not in category
            and not DIRECTIVE.match(value)
        ):
            tokens.append(("comment", value))
        elif category == "Literal.String.Doc":
            tokens.append(("docstring", value))
        else:
            tokens.append(("string" if category.startswith("Literal.String") else "code", value))
    return tokens
