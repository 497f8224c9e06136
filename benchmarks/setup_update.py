"""The processor time of setup after a lock file changes by one package, against a cold setup.

The index is on loopback, so the time that a cold setup waits for downloads is not included.
"""

import tempfile
from pathlib import Path

from benchmarks._processor_time import get_processor_seconds, set_child_subreaper
from tests.support.packages import WHEELS, serve_package_index
from tests.support.repositories.projects import ProjectFixture

PINS = (*WHEELS, "django==5.2.7", "asgiref==3.9.1", "sqlparse==0.5.3", "networkx==3.5")
OLD_PIN = "six==1.16.0"
NEW_PIN = "six==1.17.0"


async def run(report):
    set_child_subreaper()
    lock = "\n".join(PINS)
    files = {"requirements.txt": lock.replace(NEW_PIN, OLD_PIN)}
    with tempfile.TemporaryDirectory() as directory, serve_package_index(PINS) as index:
        index.add_wheel(OLD_PIN)
        async with ProjectFixture(
            Path(directory), files, index.build_sandbox_settings()
        ) as project:
            await project.open_workspace(setup="")  # Probes the host, which a service does once.
            cold_seconds = await measure_setup(project)
            project.base = project.repo.commit({"requirements.txt": lock})
            warm_seconds = await measure_setup(project)
    report.record_figure(f"cold setup of {len(PINS)} packages", cold_seconds, "s")
    report.record_figure("setup after one changed", warm_seconds, "s")
    report.record_figure("warm against cold", warm_seconds / cold_seconds, "x", at_most=0.25)


async def measure_setup(project):
    workspace = await project.create_workspace(setup="uv pip install -r requirements.txt")
    started_seconds = get_processor_seconds()
    await workspace.open(project.base, target_commit=project.base)
    return get_processor_seconds() - started_seconds
