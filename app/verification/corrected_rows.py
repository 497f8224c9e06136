"""Recognises a parametrized test whose ID changed because its expected value was corrected."""

import re
from collections.abc import Sequence

from app.domain.test_results import SuiteReport
from app.verification.test_changes import ChangeAnalysis
from app.workspace.test_runner.identities import get_file, strip_test_parameters

EXPECTED_FIRST = re.compile(r"""parametrize\(\s*[(\[]?\s*["'](?:expect|want|result|output)""")


def find_corrected_test_cases(
    change: ChangeAnalysis, suite: SuiteReport, proving_tests: Sequence[str]
) -> dict[str, str]:
    """Map each lost test to the new one of `proving_tests` that has its inputs and replaces it."""
    if suite.before is None or suite.after is None:
        return {}
    new_rows = [name for name in proving_tests if name not in (suite.before.cases or {})]
    corrected = {}
    for old_row in suite.lost:
        if old_row in (suite.after.cases or {}):
            continue
        file = change.diff.by_path.get(get_file(old_row))
        is_expected_first = bool(file and EXPECTED_FIRST.search(file.text))
        for new_row in new_rows:
            if has_same_inputs(old_row, new_row, is_expected_first=is_expected_first):
                corrected[old_row] = new_row
                new_rows.remove(new_row)
                break
    return corrected


def has_same_inputs(old_name: str, new_name: str, *, is_expected_first: bool = False) -> bool:
    """Return whether two test names differ only at the usual index of an expected value."""
    function = strip_test_parameters(old_name)
    if function == old_name:  # A generated title, such as "rounds 1090 to 2".
        old_words = re.findall(r"[^\W_]+", old_name)
        new_words = re.findall(r"[^\W_]+", new_name)
        has_number_or_row = bool(re.search(r"\d|/", old_name.rpartition("::")[2]))
        return has_number_or_row and old_words[:-1] == new_words[:-1]
    if function != strip_test_parameters(new_name):
        return False
    old_values = _get_values(old_name)
    new_values = _get_values(new_name)
    if is_expected_first:
        old_values.reverse()
        new_values.reverse()
    matches = [old == new for old, new in zip(old_values, new_values, strict=False)]
    if len(matches) < 2 or not matches[0]:
        return False
    return all(matches[: (len(matches) + 1) // 2]) or matches.count(False) == 1


def _get_values(name: str) -> list[str]:
    """Pytest joins values with "-", which can also be a minus sign."""
    parameters = name[name.index("[", len(get_file(name))) + 1 : name.rindex("]")]
    return re.split(r"(?<=[^-])-", parameters)
