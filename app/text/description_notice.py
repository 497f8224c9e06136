"""The notice that Janitor maintains at the top of a pull request's description."""

NOTICE_START_MARKER = "<!-- janitor:notice -->"
NOTICE_END_MARKER = "<!-- janitor:end of notice -->"


def set_notice(body: str, notice: str) -> str:
    return f"{NOTICE_START_MARKER}\n\n{notice}\n\n{NOTICE_END_MARKER}\n\n{remove_notice(body)}"


def remove_notice(body: str) -> str:
    before, _, rest = body.partition(NOTICE_START_MARKER)
    _, end_marker, after = rest.partition(NOTICE_END_MARKER)
    return before + after.lstrip("\r\n") if end_marker else body
