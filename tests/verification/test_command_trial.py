import pytest

from app.verification.command_trial import try_commands_with_mutation_check
from tests.support.repositories.projects import ProjectFixture

TEST_SOURCE = """\
import unittest
import shop

class ShopTest(unittest.TestCase):
    def test_price(self):
        self.assertEqual(shop.PRICE, 1)
"""
FILES = {"shop.py": "PRICE = 1\n"} | {f"test_{name}.py": TEST_SOURCE for name in "abc"}


@pytest.mark.parametrize(
    ("modules", "expected_omissions", "is_accepted"),
    [
        ("test_a test_b", ("test_c.py",), True),
        ("test_a", ("test_b.py", "test_c.py"), False),
    ],
)
async def test_try_commands_reports_omitted_test_files(
    tmp_path, modules, expected_omissions, is_accepted
):
    async with ProjectFixture(tmp_path, FILES) as project:
        workspace = await project.create_workspace(setup="", test=f"python -m unittest {modules}")
        await workspace.prepare(project.base, target_commit=project.base)
        trial = await try_commands_with_mutation_check(workspace, project.base)
    assert trial.omitted_test_files == expected_omissions
    assert (not trial.problem) is is_accepted
