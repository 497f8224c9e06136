"""The sample project that the demo's scenarios use."""

from app.demo.github import HostedRepository, SimulatedUser
from app.demo.github.state.git import FileChanges
from app.demo.service_process import ServiceProcess

CART_SOURCE = '''def subtotal(items):
    """What the items cost, in cents."""
    result = 0
    for price, quantity in items:
        result = result + price * quantity
    return result


def shipping(items):
    """Free from 50.00 on."""
    result = 0
    for price, quantity in items:
        result = result + price * quantity
    return 0 if result >= 5000 else 495


def total(items):
    return subtotal(items) + shipping(items)
'''


def build_test_file(**assertions: str) -> str:
    tests = "".join(
        f"\n    def {name}(self):\n        {assertion}\n" for name, assertion in assertions.items()
    )
    return f"import unittest\n\nimport cart\n\n\nclass CartTest(unittest.TestCase):{tests}"


def build_settings_file(bots: str = "") -> dict[str, str]:
    """Return a settings file with `bots` appended. `setup` is empty, so no network is needed."""
    commands = "setup: ''\ntest: python3 -m unittest\ntest_files: python3 -m unittest {files}\n"
    return {".github/janitor.yml": commands + bots}


PROJECT_FILES = build_settings_file() | {
    "cart.py": CART_SOURCE,
    "tests/__init__.py": "",
    "tests/test_cart.py": build_test_file(
        test_small_orders_pay_shipping="self.assertEqual(cart.total([(1000, 2)]), 2495)",
        test_large_orders_ship_free="self.assertEqual(cart.total([(2500, 2)]), 5000)",
    ),
}


async def create_sample_repository(
    service: ServiceProcess, name: str, more: FileChanges | None = None
) -> tuple[HostedRepository, SimulatedUser]:
    repo = await service.github.create_repository(f"acme/{name}", {**PROJECT_FILES, **(more or {})})
    return repo, repo.add_user("maintainer", role="write")
