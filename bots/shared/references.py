"""Turns an answer's file references into permalinks, if the file and the lines exist."""

import re
from collections.abc import Collection, Mapping
from urllib.parse import quote

# Code blocks and links are matched first, and left unchanged.
REFERENCE_PATTERN = re.compile(
    r"^[ >]*(?P<fence>```+|~~~+).*?(?:^[ >]*(?P=fence)|\Z)"
    r"|\[[^\[\]\n]*\]\("
    r"|(?<!`)`(?:/repo/|\./)?(?P<path>[^`\n:]+)"
    r"(?::(?P<first>\d{1,9})(?:-(?P<last>\d{1,9}))?)?`(?!`)"
    r"|(?P<ticks>`+)[^`\n]*(?P=ticks)",
    re.MULTILINE | re.DOTALL,
)
# Requires a slash, because otherwise `example.org:8080` would match.
FILE_PATH_PATTERN = re.compile(r"\S*/\S*\.\w+")


def list_cited_paths(answer: str) -> list[str]:
    paths = [match["path"] for match in REFERENCE_PATTERN.finditer(answer) if match["path"]]
    return list(dict.fromkeys(paths))


def link_references(
    answer: str, line_counts: Mapping[str, int], files: Collection[str], base_url: str
) -> str:
    """Link the references to files in `line_counts`, and mark those that are not in `files`."""
    extensions = {path.rpartition(".")[2] for path in files}

    def link_reference(match: re.Match[str]) -> str:
        text = match[0]
        path = match["path"]
        if path not in line_counts:
            if not match["first"] or path in files:
                return text
            is_file_path = (
                FILE_PATH_PATTERN.fullmatch(path) or path.rpartition(".")[2] in extensions
            )
            return f"{text} (no such file)" if is_file_path else text
        url = f"{base_url}/{quote(path)}"
        if not match["first"]:
            return f"[{text}]({url})"
        first_line = int(match["first"])
        last_line = int(match["last"] or match["first"])
        if not 1 <= first_line <= last_line <= line_counts[path]:
            return f"{text} (no such line)"
        fragment = f"L{first_line}-L{last_line}" if last_line > first_line else f"L{first_line}"
        # Without `plain=1`, GitHub renders a Markdown file and ignores the line anchor.
        return f"[{text}]({url}?plain=1#{fragment})"

    return REFERENCE_PATTERN.sub(link_reference, answer)
