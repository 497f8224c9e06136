"""A tox plugin. It forwards the reporters' variables, regardless of `pass_env` and `set_env`."""

from __future__ import annotations

import os
from typing import Any

from tox.plugin import impl  # type: ignore[import-not-found]

REPORTERS_MOUNT = "/run/janitor/reporters/"


@impl  # type: ignore[untyped-decorator]
def tox_before_run_commands(tox_env: Any) -> None:
    variables = tox_env.environment_variables
    variables.update(item for item in os.environ.items() if item[0].startswith("JANITOR_"))
    options = [variables.get("PYTEST_ADDOPTS"), os.environ.get("PYTEST_ADDOPTS")]
    variables["PYTEST_ADDOPTS"] = " ".join(dict.fromkeys(filter(None, options)))
    outer_paths = os.environ.get("PYTHONPATH", "").split(os.pathsep)
    paths = [path for path in outer_paths if path.startswith(REPORTERS_MOUNT)]
    paths.append(variables.get("PYTHONPATH"))
    variables["PYTHONPATH"] = os.pathsep.join(filter(None, paths))
