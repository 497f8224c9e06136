"""Finds the parts of a Jupyter notebook that a run generated, so that prompts can omit them."""

import json
import re

NOTEBOOK_SUFFIX = ".ipynb"
OUTPUT_PLACEHOLDER = "(output omitted)"

_TOKEN = re.compile(r'(?P<key>"(?:[^"\\]++|\\.)*+")\s*:|"(?:[^"\\]++|\\.)*+"|[][{}]')
# The keys that lead to generated values. An empty key stands for an item of a list.
_GENERATED_VALUES = (
    ["cells", "", "outputs"],
    ["cells", "", "attachments"],
    ["metadata", "widgets"],
)


def mask_outputs(content: bytes) -> dict[int, str]:
    """Return, by line number, what remains of each line that has a part of an output.

    The notebook is parsed, so no indentation can make a cell's source pass as an output.
    """
    text = content.decode(errors="backslashreplace")
    try:
        json.loads(text.removeprefix("\ufeff"))
    except ValueError, RecursionError:
        return {}
    pieces = []
    position = 0
    for start, end in _find_generated_spans(text):
        pieces += [text[position:start], OUTPUT_PLACEHOLDER, "\n" * text.count("\n", start, end)]
        position = end
    masked_lines = "".join([*pieces, text[position:]]).split("\n")
    line_pairs = enumerate(zip(text.split("\n"), masked_lines, strict=True), 1)
    return {number: masked for number, (line, masked) in line_pairs if line != masked}


def _find_generated_spans(text: str) -> list[tuple[int, int]]:
    """Return the offsets between the brackets of each generated value that is not empty."""
    spans = []
    keys: list[str] = []  # The current key of each open object or list.
    start = 0
    for token in _TOKEN.finditer(text):
        if token["key"]:
            keys[-1] = json.loads(token["key"])
        elif token[0] in ("[", "{"):
            if keys in _GENERATED_VALUES:
                start = token.end()
            keys.append("")
        elif token[0] in ("]", "}"):
            keys.pop()
            if keys in _GENERATED_VALUES and text[start : token.start()].strip():
                spans.append((start, token.start()))
    return spans
