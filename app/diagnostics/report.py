"""Collects diagnostic results, without secrets, so that a user can paste them in a bug report."""

import platform
from collections import Counter
from collections.abc import Callable, Iterable
from importlib import metadata

from app.diagnostics.check_result import DiagnosticResult
from app.text.redaction import Redactor
from app.text.terminal import strip_control_characters

STATUS_WIDTH = 9
DETAIL_COLUMN = 25


class DiagnosticReport:
    def __init__(self, on_result: Callable[[DiagnosticResult], None] = lambda _: None) -> None:
        self.results: list[DiagnosticResult] = []
        self._on_result = on_result
        self._secret_sources: list[Callable[[], Iterable[str]]] = []
        self._redact = Redactor(self.list_secrets, local_paths=())

    @property
    def has_failures(self) -> bool:
        return any(result.status == "failed" for result in self.results)

    def add_secret_source(self, list_secrets: Callable[[], Iterable[str]]) -> None:
        self._secret_sources.append(list_secrets)

    def list_secrets(self) -> list[str]:
        return [secret for list_secrets in self._secret_sources for secret in list_secrets()]

    def add_result(self, result: DiagnosticResult) -> None:
        clean_result = result.replace(
            detail=self._clean_text(result.detail), remedy=self._clean_text(result.remedy)
        )
        self.results.append(clean_result)
        self._on_result(clean_result)

    def get_result(self, name: str) -> DiagnosticResult | None:
        return next((result for result in self.results if result.name == name), None)

    def get_status(self, name: str) -> str | None:
        result = self.get_result(name)
        return result.status if result else None

    def format_summary(self) -> str:
        counts = Counter(result.status for result in self.results)
        summary = (
            f"{counts['passed']} passed, {counts['failed']} failed, {counts['unknown']} unknown"
        )
        if counts["differs"]:
            summary += f", {counts['differs']} not as assumed"
        return f"{summary}."

    def format_text(self) -> str:
        lines = [
            result.status.ljust(STATUS_WIDTH)
            + format_name_column(result)
            + f"{result.detail} {result.remedy}".strip()
            for result in self.results
        ]
        return "\n".join([describe_versions(), "", *lines, "", self.format_summary()])

    def _clean_text(self, text: str) -> str:
        return self._redact(strip_control_characters(text))


def format_name_column(result: DiagnosticResult) -> str:
    return f"{result.name} ".ljust(DETAIL_COLUMN - STATUS_WIDTH)


def describe_versions() -> str:
    janitor_version = metadata.version("janitor-github-app")
    return f"Janitor {janitor_version}, Python {platform.python_version()}, {platform.platform()}"
