"""Model scripts and CI results for tests that repair a failing branch."""

from app.demo.model import WriteFiles
from tests.support.scripts import refactor

SETTINGS = refactor.SETTINGS + "patrol: {auto: true}\n"
FAILURE_LOG = (
    "$ sh tests/check.sh\n3 widgets at 4 should cost 12\n"
    "##[error]Process completed with exit code 1."
)
REPAIRED = {
    "outcome": "repaired",
    "cause": "The last commit adds the count to the price instead of multiplying.",
    "title": "Multiply the count by the price again",
    "description": "The check is right, so `price` is what changes.",
}
NOT_REPRODUCED = {"outcome": "not_reproduced", "cause": "The runner lost its network."}


def script_repair(model, files=None, answer=REPAIRED):
    model.respond_always(
        "# Repair the red branch",
        WriteFiles(files or {"price.sh": refactor.REFACTORED_PRICE}),
        answer,
    )


async def fail_check(scenario, sha, name="test"):
    """Report a failure of the GitHub Actions job `name`, on its first run or a re-run."""
    await scenario.repo.get_or_create_ci().report_check(sha, name, "failure", log=FAILURE_LOG)
