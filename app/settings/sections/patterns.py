"""Path patterns in `.gitignore` syntax. Bot settings import this, so pathspec loads lazily."""

import re
from collections.abc import Callable, Iterable
from typing import Annotated

from pydantic import AfterValidator
lazy from pathspec import GitIgnoreSpec


def compile_path_matcher(patterns: Iterable[str]) -> Callable[[str], bool]:
    return GitIgnoreSpec.from_lines(patterns).match_file


def _validate_path_pattern(pattern: str) -> str:
    # Users write `./src` for the pattern that git spells `/src`.
    pattern = re.sub(r"^(!?)\./", r"\1/", pattern.strip())
    try:
        compile_path_matcher([pattern])
    except ValueError, re.error:
        raise ValueError("must be a pattern as in `.gitignore`") from None
    return pattern


PathPattern = Annotated[str, AfterValidator(_validate_path_pattern)]
