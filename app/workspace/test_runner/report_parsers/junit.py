"""Parses JUnit XML."""

import re
from collections.abc import Iterator
from xml.etree import ElementTree

from app.workspace.test_runner.report_parsers.reported_test import ReportedTest

# XML 1.0 forbids most control characters, even escaped, but runners copy them from test output.
XML_CONTROL_CHARACTER = re.compile(
    rb"[\x00-\x08\x0b\x0c\x0e-\x1f]|&#0*(?:[0-8]|1[124-9]|2\d|3[01]|6553[45]);"
    rb"|(?i:&#x0*(?:[0-8bcef]|1[0-9a-f]|d[89a-f][0-9a-f]{2}|fff[ef]);)"
)
SKIPPED_STATUSES = (
    "disabled",
    "skipped",
    "skip",
    "notrun",
    "ignored",
    "pending",
    "suppressed",
    "todo",
)


class _NoDoctypeTreeBuilder(ElementTree.TreeBuilder):
    def doctype(self, name: str, pubid: str | None, system: str | None) -> None:
        raise ValueError(
            "a report must not have a DOCTYPE, whose entities can expand without limit"
        )


def parse_junit(report: bytes) -> Iterator[ReportedTest]:
    if not report.startswith((b"\xff\xfe", b"\xfe\xff")):  # UTF-16 is full of NUL bytes.
        report = XML_CONTROL_CHARACTER.sub(b"", report).lstrip()
    yield from _read_junit_element(
        ElementTree.fromstring(report, ElementTree.XMLParser(target=_NoDoctypeTreeBuilder())),
        (),
        "",
    )


def parse_junit_stream(reports: bytes) -> Iterator[ReportedTest]:
    """Read the concatenated reports of several pytest calls."""
    for report in filter(None, re.split(rb"(?=<\?xml )", reports)):
        yield from parse_junit(report)


def _read_junit_element(
    element: ElementTree.Element, suites: tuple[str, ...], file: str
) -> Iterator[ReportedTest]:
    file = element.get("file", file)
    if element.tag == "testcase":
        yield from _read_junit_case(element, *_get_junit_identity(element, suites, file))
        return
    if element.tag == "testsuite":
        suites = (*suites, element.get("package", ""), element.get("name", ""))
        if (error := element.find("error")) is not None:
            yield ReportedTest(file, element.get("name", ""), "error", _get_junit_detail(error))
    for child in element:
        yield from _read_junit_element(child, suites, file)


def _get_junit_identity(
    case: ElementTree.Element, suites: tuple[str, ...], file: str
) -> tuple[str, str]:
    class_name = case.get("classname", "")
    name = case.get("name", "")
    if file.endswith(".py"):
        module = file.removesuffix(".py").replace("/", ".")
        if not class_name and name == module:
            # Pytest reports this for a module that did not load, or that skipped itself.
            return file, ""
        if f"{class_name}.".startswith(f"{module}."):
            return file, "::".join([*class_name[len(module) :].split(".")[1:], name])
        if class_name:
            # An inherited test has its base class's file, and `class_name` has its own module.
            file = ""
    scopes = [
        suite
        for suite in dict.fromkeys(suites)
        if suite not in ("", "pytest", "rspec", class_name, file)
    ]
    return file, "::".join(filter(None, [*scopes, class_name, name]))


def _read_junit_case(case: ElementTree.Element, file: str, name: str) -> Iterator[ReportedTest]:
    attributes = {case.get("status", "").lower(), case.get("result", "").lower()}
    skipped = case.find("skipped")
    if skipped is not None and skipped.get("type") == "todo":
        yield ReportedTest(file, name, "skipped", skipped.get("message", ""))
    elif failures := case.findall("failure"):
        details = [_get_junit_detail(failure) for failure in failures]
        # Pytest writes one failure for each subtest. Other runners write one for each assertion.
        for detail in details if file.endswith(".py") else details[:1]:
            yield ReportedTest(file, name, "failed", detail)
    elif (error := case.find("error")) is not None:
        yield ReportedTest(file, name, "error", _get_junit_detail(error))
    elif skipped is not None:
        reason = skipped.get("message", "")
        if reason in ("", "collection skipped"):
            reason = (
                (skipped.text or "")
                .rpartition("Skipped: ")[2]
                .removesuffix('")')
                .removesuffix("')")
            )
        yield ReportedTest(file, name, "skipped", reason)
    elif skipped_statuses := attributes.intersection(SKIPPED_STATUSES):
        yield ReportedTest(file, name, "skipped", min(skipped_statuses))
    elif attributes.intersection(("fail", "failed", "failure")):
        yield ReportedTest(file, name, "failed")
    else:
        yield ReportedTest(file, name, "error" if "error" in attributes else "passed")


def _get_junit_detail(element: ElementTree.Element) -> str:
    return f"{element.get('message', '')}\n{element.text or ''}"
