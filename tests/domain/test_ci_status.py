import pytest

from app.domain.ci.status import CiCheck, compute_ci_status


@pytest.mark.parametrize(
    ("checks", "required", "colour", "names"),
    [
        ("", "", "pending", ""),
        ("test=success", "", "green", "test"),
        ("test=success docs=skipped lint=neutral", "", "green", "test"),
        ("docs=skipped lint=neutral", "", "pending", ""),
        ("ours=success", "", "pending", ""),
        ("ours=failure test=success", "", "red", "ours"),
        ("test=success build=", "", "pending", "build"),
        ("build=failure test=skipped", "test", "red", "build"),
        ("test=failure build=", "", "red", "test"),
        ("test=success test=error", "", "red", "test"),
        ("a=cancelled b=timed_out c=action_required d=stale e=unheard_of", "", "red", "a b c d e"),
        ("lint=success", "test", "pending", "test"),
        ("Test=success", "test", "green", "Test"),
    ],
)
def test_compute_ci_status_combines_conclusions(checks, required, colour, names):
    pairs = [check.split("=") for check in checks.split()]
    ci_checks = [
        CiCheck(name=name, conclusion=conclusion or None, is_own=name == "ours")
        for name, conclusion in pairs
    ]

    status = compute_ci_status(ci_checks, required.split())

    assert status.colour == colour
    assert list(status.names) == names.split()
