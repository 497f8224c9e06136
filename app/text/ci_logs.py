"""Selects the failing steps of a GitHub Actions log, and their errors."""

import re

from app.text.output_excerpts import extract_failures, truncate_lines
from app.text.terminal import strip_control_characters

MAX_LOG_EXCERPT_CHARACTERS = 8000
MAX_FAILED_STEPS = 3
MAX_ANNOTATION_CHARACTERS = 600
MAX_COMMAND_CHARACTERS = 200
ERROR_MARKER = "##[error]"
TIMESTAMP_PATTERN = re.compile(r"^\ufeff?\d{4}-\d\d-\d\dT[\d:.]+Z ?", re.MULTILINE)
# The runner opens each step with a group that has its command and its environment.
STEP_START_PATTERN = re.compile(r"^(?=##\[group\]Run |Post job cleanup\.$)", re.MULTILINE)
GROUP_MARKER_PATTERN = re.compile(r"^##\[(?:group\]|endgroup\]\n?)", re.MULTILINE)


def extract_log_excerpt(log: str, max_characters: int = MAX_LOG_EXCERPT_CHARACTERS) -> str:
    """Return the command and the errors of the last steps of `log` that report an error."""
    text = strip_control_characters(TIMESTAMP_PATTERN.sub("", log))
    steps = [step for step in STEP_START_PATTERN.split(text) if ERROR_MARKER in step]
    if not steps:
        return extract_failures(text, max_characters)
    steps = steps[-MAX_FAILED_STEPS:]
    step_characters = max_characters // len(steps) - len("\n\n")
    return "\n\n".join(_summarize_step(step, step_characters) for step in steps)


def _summarize_step(step: str, max_characters: int) -> str:
    heading = ""
    if step.startswith("##[group]Run "):
        command = step.partition("\n")[0].removeprefix("##[group]")
        heading = f"Failed step: {command[:MAX_COMMAND_CHARACTERS]}"
        step = step.partition("\n##[endgroup]\n")[2] or step

    # The step ends with the runner's own error, such as its exit code.
    output, _, remainder = step.rpartition(ERROR_MARKER)
    last_error = truncate_lines(remainder.partition("\n")[0], MAX_ANNOTATION_CHARACTERS)
    output = GROUP_MARKER_PATTERN.sub("", output).replace(ERROR_MARKER, "error: ")
    ending = f"error: {last_error}"
    failures = extract_failures(output, max_characters - len(heading) - len(ending) - len("\n\n"))
    return "\n".join(filter(None, (heading, failures, ending)))
