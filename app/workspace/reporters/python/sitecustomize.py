"""Patches unittest when a program imports it. Python imports this module at startup."""

from __future__ import annotations

import os
import sys
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import module_from_spec
from typing import Any

from janitor_unittest import patch_suite_class  # type: ignore[import-not-found]


class UnittestFinder:
    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if name == "unittest.suite" else None
        if spec is None:
            return None
        loader: Any = spec.loader
        exec_module = loader.exec_module

        def exec_and_patch_module(module: Any) -> None:
            exec_module(module)
            patch_suite_class(module.BaseTestSuite)

        loader.exec_module = exec_and_patch_module
        return spec


def run_shadowed_module() -> None:
    """Run the project's or the system's `sitecustomize`, which this module shadows."""
    directory = os.path.dirname(__file__)  # noqa: PTH120
    later_paths = sys.path[sys.path.index(directory) + 1 :]
    spec = PathFinder.find_spec("sitecustomize", later_paths)
    if spec and spec.loader:
        sys.modules[spec.name] = module_from_spec(spec)
        spec.loader.exec_module(sys.modules[spec.name])


if "unittest.suite" in sys.modules:  # A .pth file has imported it.
    patch_suite_class(sys.modules["unittest.suite"].BaseTestSuite)
else:
    sys.meta_path.insert(0, UnittestFinder())
run_shadowed_module()
