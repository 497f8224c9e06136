"""Compares a probe's output on the base and the head of a change. The old code is the oracle."""

import asyncio
import re
from collections.abc import Collection
from dataclasses import dataclass
from functools import partial
from itertools import zip_longest

from app.domain.evidence import Probe, ProbeResult
from app.text.markdown import format_code
from app.workspace.clean_workspace import CleanWorkspace
from app.workspace.coverage.recording import CoverageRecording

MAX_DIFFERING_LINES = 5
MAX_LINE_CHARACTERS = 300
# Stack frames name lines and private functions, which a refactor is free to change.
STACK_TRACE = re.compile(
    rb'(?m)^ {2,9}File ".{1,500}", line \d+.*\n(?: {4}.*\n)*'  # Python
    rb"|^ {4,9}at .{0,500}(?:(?:\.\w+|node:[\w/]+|\]\S*):\d+:\d+|<anonymous>)\)?(?: \{)?\n"  # V8
    rb"|^(?:file://)?/\S+:\d+\n.*\n *\^+\n"  # Node's excerpt of the source
    rb"|^\S.{0,500}\)\n\t\S+\.go:\d+.*\n"  # Go
)
# Python prints a warning with its line number and source line.
WARNING_LOCATION = re.compile(rb"(?m)^/\S+\.py:\d+: (\w*Warning: .*\n)(?:  \S.*\n)?")


@dataclass(frozen=True)
class _Observation:
    exit_code: int
    output: bytes

    def list_lines(self) -> list[bytes]:
        return [*self.output.removesuffix(b"\n").split(b"\n"), b"(exit code %d)" % self.exit_code]


class _UnstableProbeError(Exception):
    """The message says why the probe's output is no evidence."""


async def compare_probe(
    workspace: CleanWorkspace, base: str, head: str, probe: Probe, paths: Collection[str]
) -> tuple[ProbeResult, CoverageRecording | None]:
    """Run `probe` twice on `base` and twice on `head`.

    Also returns its coverage of the head's `paths`, unless the probe is unstable.
    """
    create_result = partial(ProbeResult, command=probe.command)
    try:
        before, _ = await _observe_twice(workspace, base, "base", probe, paths)
        is_valid_on_base = before.exit_code == 0 and bool(before.output.strip())
        create_result = partial(create_result, is_valid_on_base=is_valid_on_base)
        after, recording = await _observe_twice(workspace, head, "head", probe, paths)
    except _UnstableProbeError as error:
        return create_result(verdict="unstable", reason=str(error)), None
    if before != after:
        difference = await asyncio.to_thread(_format_difference, before, after)
        # If both sides fail alike, the difference is in what the probe printed before that.
        if before.exit_code == after.exit_code:
            create_result = partial(create_result, is_valid_on_base=True)
        return create_result(verdict="different", difference=difference), recording
    if not is_valid_on_base:
        return create_result(verdict="unstable", reason=_describe_vacuous_run(before)), None
    observation_count = sum(1 for line in after.output.splitlines() if line.strip())
    return create_result(verdict="same", observation_count=observation_count), recording


async def _observe_twice(
    workspace: CleanWorkspace, commit: str, side: str, probe: Probe, paths: Collection[str]
) -> tuple[_Observation, CoverageRecording]:
    # Both sides are measured, so that measuring cannot cause a difference between them.
    recording = CoverageRecording(paths, await workspace.commit_index.list_files(commit))
    observations = []
    for _ in range(2):
        run, output = await workspace.run_probe(commit, probe, recording)
        if run.limit or run.setup_failed:
            raise _UnstableProbeError(f"it did not finish on the {side}: {run.summary}")
        output = await asyncio.to_thread(remove_source_locations, output)
        observations.append(_Observation(run.exit_code or 0, output))
    first, second = observations
    if first != second:
        lines = (await asyncio.to_thread(_format_difference, first, second)).split("\n")
        example = " and ".join(format_code(line[2:]) for line in lines[:2])
        raise _UnstableProbeError(f"two runs on the {side} differ, printing {example}")
    return first, recording


def remove_source_locations(output: bytes) -> bytes:
    return WARNING_LOCATION.sub(rb"\1", STACK_TRACE.sub(b"", output))


def _describe_vacuous_run(observation: _Observation) -> str:
    if observation.exit_code == 0:
        return "it prints nothing"
    lines = observation.output.decode(errors="replace").strip().splitlines()
    error_lines = [line for line in lines if "error" in line.lower()] or lines or ["no output"]
    detail = format_code(error_lines[-1].strip()[:MAX_LINE_CHARACTERS])
    return f"it fails on both sides with exit code {observation.exit_code} ({detail})"


def _format_difference(before: _Observation, after: _Observation) -> str:
    """Return the first differing lines, with "-" for `before` and "+" for `after`."""
    old_lines = before.list_lines()
    new_lines = after.list_lines()
    # Drop the common end, so that an inserted line does not make every later line differ.
    while old_lines and new_lines and old_lines[-1] == new_lines[-1]:
        old_lines.pop()
        new_lines.pop()
    rows = []
    pair_count = 0
    for old_line, new_line in zip_longest(old_lines, new_lines):
        if old_line == new_line:
            continue
        start = _find_excerpt_start(old_line or b"", new_line or b"")
        for sign, line in (("-", old_line), ("+", new_line)):
            if line is not None:
                excerpt = line[start : start + MAX_LINE_CHARACTERS].decode(errors="replace")
                rows.append(f"{sign} {'…' if start else ''}{excerpt}")
        pair_count += 1
        if pair_count == MAX_DIFFERING_LINES:
            break
    return "\n".join(rows) or "- (one output lacks the final newline)"


def _find_excerpt_start(old_line: bytes, new_line: bytes) -> int:
    """Return an offset from which MAX_LINE_CHARACTERS show the lines' first difference."""
    step = MAX_LINE_CHARACTERS // 3
    offset = 0
    while old_line[offset : offset + step] == new_line[offset : offset + step] != b"":
        offset += step
    return max(0, offset - step)
