"""Adds syntax colours to source lines. The classes are styled in static/evidence.css."""

from collections.abc import Iterator, Sequence
from functools import cache
from html import escape
from pathlib import PurePosixPath

lazy from pygments.lexer import Lexer
lazy from pygments.lexers import get_lexer_by_name

# Some lexers take quadratic time on unclosed strings or comments, so their input is bounded.
MAX_CHUNK_CHARACTERS = 8000
MAX_LINE_CHARACTERS = 400

# Pygments' own lookup imports plugins, and would run rarely used lexers on untrusted files.
FILE_TYPES_BY_LEXER = {
    "bash": "sh bash zsh",
    "c": "c h",
    "cpp": "cc cpp cxx hpp",
    "csharp": "cs",
    "css": "css",
    "docker": "dockerfile",
    "go": "go",
    "groovy": "gradle groovy",
    "html": "html htm vue svelte",
    "ini": "ini cfg",
    "java": "java",
    "javascript": "js mjs cjs jsx",
    "json": "json",
    "kotlin": "kt kts",
    "make": "makefile mk",
    "python": "py pyi",
    "ruby": "rb rake gemspec gemfile rakefile",
    "rust": "rs",
    "scss": "scss",
    "sql": "sql",
    "swift": "swift",
    "toml": "toml",
    "typescript": "ts mts cts tsx",
    "xml": "xml svg",
    "yaml": "yml yaml",
}
LEXERS_BY_FILE_TYPE = {
    file_type: lexer for lexer, types in FILE_TYPES_BY_LEXER.items() for file_type in types.split()
}
CSS_CLASSES_BY_TOKEN = {
    "Comment": "c",
    "Keyword": "k",
    "Operator.Word": "k",
    "Literal.String": "s",
    "Literal.Number": "n",
    "Name.Builtin": "n",
    "Name.Attribute": "n",
    "Name.Class": "f",
    "Name.Decorator": "f",
    "Name.Function": "f",
    "Name.Tag": "f",
}


def highlight_lines(path: str, lines: Sequence[str]) -> list[str]:
    """Return the HTML of each of `lines`, which are consecutive lines of the file `path`."""
    file_type = PurePosixPath(path).name.rpartition(".")[2].lower()
    lexer_name = LEXERS_BY_FILE_TYPE.get(file_type)
    html_lines = []
    for chunk in _split_into_chunks(lines):
        text = "\n".join(chunk)
        if lexer_name and len(chunk[0]) <= MAX_LINE_CHARACTERS:
            html_lines += _highlight_text(_get_lexer(lexer_name), text).split("\n")[: len(chunk)]
        else:
            html_lines += escape(text).split("\n")
    return html_lines


def _split_into_chunks(lines: Sequence[str]) -> Iterator[list[str]]:
    """Group `lines`. A line over MAX_LINE_CHARACTERS is a chunk of its own."""
    chunk: list[str] = []
    character_count = 0
    for line in lines:
        is_long = len(line) > MAX_LINE_CHARACTERS
        if chunk and (is_long or character_count > MAX_CHUNK_CHARACTERS):
            yield chunk
            chunk = []
            character_count = 0
        chunk.append(line)
        character_count += MAX_CHUNK_CHARACTERS + 1 if is_long else len(line) + 1
    if chunk:
        yield chunk


def _highlight_text(lexer: Lexer, text: str) -> str:
    parts = []
    for _, token_type, value in lexer.get_tokens_unprocessed(f"{text}\n"):
        html = escape(value, quote=False)
        if css_class := _get_css_class(token_type):
            start_tag = f'<i class="{css_class}">'
            html = start_tag + html.replace("\n", f"</i>\n{start_tag}") + "</i>"
        parts.append(html)
    return "".join(parts)


@cache
def _get_css_class(token_type: tuple[str, ...]) -> str | None:
    return CSS_CLASSES_BY_TOKEN.get(".".join(token_type[:2])) or CSS_CLASSES_BY_TOKEN.get(
        ".".join(token_type[:1])
    )


@cache
def _get_lexer(name: str) -> Lexer:
    return get_lexer_by_name(name)
