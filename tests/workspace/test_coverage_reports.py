import pytest

from app.workspace.coverage.reports import UnreadableCoverageError, parse_coverage_report

PATHS = ["src/cart.x", "web/lib/tax.x", "a/util.x", "b/util.x"]
COBERTURA = (
    '<?xml version="1.0"?><coverage><sources><source>/repo/b</source></sources>'
    '<class filename="util.x"><line number="1" hits="2"/><line number="3" hits="0"/></class>'
    "</coverage>"
)


@pytest.mark.parametrize(
    ("report", "path"),
    [
        ("TN:\nSF:/repo/src/cart.x\nDA:1,2\nDA:3,0,checksum\nend_of_record\n", "src/cart.x"),
        ("\ufeffSF:./src/cart.x\r\nDA:1,1\r\nDA:3,0\r\n", "src/cart.x"),
        ("SF:lib/tax.x\nDA:1,1\nDA:3,0\nend_of_record\nSF:lib/tax.x\nDA:1,0\n", "web/lib/tax.x"),
        (COBERTURA, "b/util.x"),
        ("mode: set\nm/src/cart.x:1.2,1.9 1 1\nm/src/cart.x:3.2,3.9 1 0\n", "src/cart.x"),
    ],
)
def test_parse_coverage_report_resolves_paths_and_merges_hits(report, path):
    assert parse_coverage_report(report.encode(), PATHS) == {path: {1: True, 3: False}}


@pytest.mark.parametrize(
    ("report", "message"),
    [
        (" \n", "is missing"),
        ("<coverage>", "is not valid"),
        ("SF:src/cart.x\nDA:one,1\n", "is not valid"),
        ("SF:util.x\nDA:1,1\n", "lists no file"),
        ("SF:/env/lib/src/cart.x\nDA:1,1\n", "lists no file"),
    ],
)
def test_parse_coverage_report_rejects_unusable_report(report, message):
    with pytest.raises(UnreadableCoverageError, match=message):
        parse_coverage_report(report.encode(), PATHS)
