"""Makes `cargo test` print the result of each test."""

import re
from functools import partial
from pathlib import Path

from app.workspace.steps.runners.command import InstrumentedCommand

# Uncaptured output would split the line that has a test's name and result.
DROPPED_OPTIONS = ("-q", "--quiet", "--no-fail-fast", "--nocapture", "--no-capture")
COLOR_CODE = re.compile(r"\x1b(?:\[[\d;]*m|\(B)")


def instrument_program(
    name: str, head: list[str], options: list[str], report_prefix: str
) -> InstrumentedCommand | None:
    subcommand = next((option for option in options if not option.startswith(("+", "-"))), "")
    if name != "cargo" or subcommand not in ("test", "t") or "--no-run" in options:
        return None
    kept_options = [option for option in options if option not in DROPPED_OPTIONS]
    kept_options.insert(kept_options.index(subcommand) + 1, "--no-fail-fast")
    return InstrumentedCommand(
        [*head, *kept_options],
        "runner",
        "rust",
        "cargo",
        prints_report=True,
        finish_report=partial(_rewrite_report, Path(f"{report_prefix}.cargo")),
    )


def _rewrite_report(report: Path, exit_code: int) -> None:
    if report.exists():
        output = COLOR_CODE.sub("", report.read_text(errors="replace"))
        report.write_text(_qualify_targets(output), errors="replace")


def _qualify_targets(output: str) -> str:
    """Replace each `Running src/lib.rs` in Cargo's `output` with a path that names the package."""

    def get_qualified_line(match: re.Match[str]) -> str:
        # Rustc's dependency file starts with the target's source, relative to the workspace root.
        try:
            rule = Path(f"{match[2]}.d").read_text(errors="replace")
        except OSError:
            return match[0]
        source = rule.partition(": ")[2].split(maxsplit=1)[:1]
        roots = [Path(match[2]).absolute().parent, Path.cwd()]
        candidates = (
            root / path for path in source for start in roots for root in (start, *start.parents)
        )
        source_path = next((path for path in candidates if path.is_file()), match[1])
        return f" Running {source_path} ({match[2]})"

    return re.sub(r"(?m)^ +Running (?:unittests )?(\S+) \((.+)\)$", get_qualified_line, output)
