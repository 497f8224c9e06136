"""Validates `attention_hook`, the URL or command that receives alerts."""

import re
import shlex
from typing import Annotated
from urllib.parse import urlsplit

from pydantic import AfterValidator

SHELL_OPERATORS = {"|", "||", "&", "&&", ";", "<", ">", ">>"}


def is_url(hook: str) -> bool:
    return bool(re.match(r"\w+://", hook))


def _validate_hook(hook: str) -> str:
    """Return the stripped `hook`. The error never quotes it, since it often contains a token."""
    hook = hook.strip()
    try:
        if is_url(hook):
            url = urlsplit(hook)
            is_valid = url.scheme in ("http", "https") and bool(url.hostname) and url.port != 0
            is_valid = is_valid and hook.isprintable() and " " not in hook
        else:
            arguments = shlex.split(hook)
            is_valid = (
                bool(arguments) and SHELL_OPERATORS.isdisjoint(arguments) and "\0" not in hook
            )
    except ValueError:
        is_valid = False
    if not is_valid:
        raise ValueError(
            "must be an http(s) URL, or a program with its arguments. For a pipeline, "
            "write `sh -c '…'`"
        )
    return hook


HookTarget = Annotated[str, AfterValidator(_validate_hook)]
