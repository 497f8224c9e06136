"""The processor time of a warm proof in a large project, against a tiny one.

Each job opens a workspace on a new commit of the target branch, proves a fix and closes it.
With the argument `copies`, it measures plain copies instead of overlays.
"""

import statistics
import tempfile
from pathlib import Path

from app.verification.proof import prove_fix
from benchmarks._processor_time import get_processor_seconds, set_child_subreaper
from tests.support.packages import serve_package_index
from tests.support.repositories.projects import ProjectFixture

ROUNDS = 3
TREE_FILE_COUNT = 20_000
DEPENDENCY_FILE_COUNT = 50_000
FILES = {
    "requirements.txt": "pytest\n",
    "cart.py": "def total(prices):\n    return sum(prices[1:])\n",
    "tests/test_cart.py": "import cart\ndef test_empty():\n    assert cart.total([]) == 0\n",
}
FIX = {
    "cart.py": "def total(prices):\n    return sum(prices)\n",
    "tests/test_first.py": "import cart\ndef test_first():\n    assert cart.total([1]) == 1\n",
}
SETUP = "pip install -r requirements.txt"
CREATE_DEPENDENCIES = (
    f"for n in $(seq {DEPENDENCY_FILE_COUNT // 100}); do mkdir -p node_modules/p$n && "
    "(cd node_modules/p$n && seq 100 | split -l 1); done"
)


async def run(report):
    set_child_subreaper()
    padding = {
        f"lib/part{number % 40}/unit{number % 1000}/module{number}.py": f"VALUE = {number}\n" * 20
        for number in range(TREE_FILE_COUNT)
    }
    with tempfile.TemporaryDirectory() as directory, serve_package_index() as index:
        sandbox = index.build_sandbox_settings(overlays="copies" not in report.arguments)
        root = Path(directory)
        tiny_seconds = await measure_proof(root / "tiny", FILES, SETUP, sandbox)
        report.record_figure("tiny project", tiny_seconds, "s")
        for name, files, setup in [
            (f"{TREE_FILE_COUNT:,} files", FILES | padding, SETUP),
            (
                f"{DEPENDENCY_FILE_COUNT:,} dependency files",
                FILES,
                f"{SETUP}; {CREATE_DEPENDENCIES}",
            ),
        ]:
            seconds = await measure_proof(root / str(len(files)), files, setup, sandbox)
            report.record_figure(name, seconds, "s")
            report.record_figure(f"{name}, against tiny", seconds / tiny_seconds, "x", at_most=1.5)


async def measure_proof(directory, files, setup, sandbox):
    durations = []
    async with ProjectFixture(directory, files, sandbox) as project:
        await project.open_workspace(setup=setup)
        for number in range(ROUNDS):
            project.repo.switch(f"target-{number}", project.base)
            project.base = project.repo.commit({"notes.md": f"{number}\n"})
            head = project.commit_change(FIX)
            await project.fetch_branches()
            started_seconds = get_processor_seconds()
            workspace = await project.create_workspace(
                fetch=False, setup=setup, test="python -m pytest tests"
            )
            await workspace.open(project.base, target_commit=project.base)
            proof = await prove_fix(workspace, project.base, head)
            await workspace.close()
            durations.append(get_processor_seconds() - started_seconds)
            assert proof.verdict == "proven", proof.reason
    return statistics.median(durations)
