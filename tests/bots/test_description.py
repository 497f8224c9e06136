from app.domain.changes.diff import FileDiff
from app.domain.changes.exclusions import Exclusion
from bots.description import DeliveryContents, format_contents


def create_added_file(path):
    return FileDiff(path, path, "added", "000000", "100644", "", binary=False, header="", hunks=())


def test_format_contents_long_lists_are_bounded_and_counted():
    paths = [f"{'é' * 300}/{number}" for number in range(5000)]
    exclusions = [Exclusion(path=f"{path}.bak", reason="a backup") for path in paths]

    text = format_contents(
        DeliveryContents(files=[create_added_file(path) for path in paths], exclusions=exclusions)
    )

    omitted_counts = [
        int(line.split()[2].replace(",", ""))
        for line in text.splitlines()
        if line.endswith(" more")
    ]
    assert len(text.encode()) < 7000
    assert text.count("\n- `") + sum(omitted_counts) == 10_000


def test_format_contents_exclusion_delivered_later_is_not_listed():
    contents = DeliveryContents(
        files=[create_added_file("a.log")], exclusions=[Exclusion(path="a.log", reason="output")]
    )

    assert format_contents(contents) == "### Files changed\n\n- `a.log` (added)"
