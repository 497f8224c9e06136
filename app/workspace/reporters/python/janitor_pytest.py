"""A pytest plugin. It copies the report if a wrapper's `--junitxml` overrides PYTEST_ADDOPTS."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

# Read on import, since tests may change the environment.
REPORT_PATH = os.environ.get("JANITOR_PYTEST_REPORT")
IS_STARTED_BY_TEST = "PYTEST_CURRENT_TEST" in os.environ


def pytest_unconfigure(config: Any) -> None:
    own_path = getattr(config.option, "xmlpath", None)
    is_nested = IS_STARTED_BY_TEST or "PYTEST_CURRENT_TEST" in os.environ
    if not REPORT_PATH or not own_path or is_nested or hasattr(config, "workerinput"):
        return
    report = Path(config.invocation_params.dir, os.path.expandvars(own_path))
    if report.is_file() and not own_path.startswith("/run/janitor/"):
        Path(REPORT_PATH).write_bytes(report.read_bytes())
