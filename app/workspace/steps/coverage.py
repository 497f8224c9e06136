"""Makes the programs of one step record which lines of the changed files they run."""

import os
import posixpath
import re
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from app.workspace.steps.protocol import COVERAGE_DIRECTORY, COVERAGE_PATHS_FILE, REPORTERS_MOUNT

HOOKS_DIRECTORY = f"{REPORTERS_MOUNT}/coverage"
NODE_OPTION = f"--require={HOOKS_DIRECTORY}/v8.cjs"
NODE_SOURCE = re.compile(r"\.(?:[cm]?[jt]s|[jt]sx|vue|svelte)$")
GO_PROFILE_OPTION = re.compile(r"(?:^|\0)--?coverprofile[=\0]([^\0]+)")


@contextmanager
def record_coverage(
    step_id: str, arguments: list[str], environment: dict[str, str]
) -> Iterator[tuple[list[str], dict[str, str]]]:
    """Yield the step's `arguments` and `environment`, with hooks for the changed files' languages.

    Each step adds them again, because a script may have replaced PYTHONPATH or NODE_OPTIONS.
    """
    paths_file = Path(COVERAGE_PATHS_FILE)
    paths = paths_file.read_text(encoding="utf-8").split("\n") if paths_file.exists() else []
    environment = dict(environment)
    if any(path.endswith(".py") for path in paths):
        directories = [HOOKS_DIRECTORY, *environment.get("PYTHONPATH", "").split(":")]
        environment["PYTHONPATH"] = ":".join(dict.fromkeys(filter(None, directories)))
    if any(map(NODE_SOURCE.search, paths)):
        own_options = environment.get("NODE_OPTIONS", "").replace(NODE_OPTION, "")
        environment["NODE_OPTIONS"] = f"{NODE_OPTION} {own_options}".strip()
        environment["NODE_DISABLE_COMPILE_CACHE"] = "1"  # Cached code has no block counters.
    go_paths = [path for path in paths if path.endswith(".go")]
    is_go_command = Path(arguments[0]).name == "go" and arguments[1:2] in (["test"], ["run"])
    if go_paths and is_go_command:
        with _record_go_coverage(step_id, arguments, environment, go_paths) as go_arguments:
            yield go_arguments, environment
    else:
        yield arguments, environment


@contextmanager
def _record_go_coverage(
    step_id: str, arguments: list[str], environment: dict[str, str], paths: list[str]
) -> Iterator[list[str]]:
    go, subcommand, *options = arguments
    modules = _list_go_modules(go, environment)
    packages = {
        posixpath.dirname(f"{name}{path.removeprefix(directory)}")
        for path in (f"/repo/{path}" for path in paths)
        for name, directory in modules.items()
        if path.startswith(f"{directory}/")
    }
    if not packages:
        yield arguments
        return
    profile = Path(COVERAGE_DIRECTORY, f"{step_id}.profile")
    if subcommand == "run":
        counters = Path(COVERAGE_DIRECTORY, step_id)
        counters.mkdir()
        environment["GOCOVERDIR"] = str(counters)
        # Only an instrumented main package writes the counters.
        patterns = ",".join(["command-line-arguments", *(f"{name}/..." for name in modules)])
        yield [go, subcommand, "-cover", f"-coverpkg={patterns}", *options]
        conversion = [go, "tool", "covdata", "textfmt", f"-i={counters}", f"-o={profile}"]
        subprocess.run(conversion, env=environment, capture_output=True, check=False)
    elif own_profile := GO_PROFILE_OPTION.search("\0".join(options)):
        yield arguments
        profile = Path(own_profile[1])
    else:
        patterns = ",".join(sorted(packages))
        yield [go, subcommand, f"-coverprofile={profile}", f"-coverpkg={patterns}", *options]
    with suppress(OSError):
        _save_go_profile(profile, modules, Path(COVERAGE_DIRECTORY, f"{step_id}.report"))


def _list_go_modules(go: str, environment: dict[str, str]) -> dict[str, str]:
    """Return the directory of each module that the current directory's commands build."""
    try:
        command = [go, "list", "-m", "-f", "{{.Path}} {{.Dir}}"]
        output = subprocess.run(command, env=environment, capture_output=True, check=False).stdout
    except OSError:
        return {}
    return dict(line.split(" ", 1) for line in os.fsdecode(output).splitlines() if " " in line)


def _save_go_profile(profile: Path, modules: dict[str, str], target: Path) -> None:
    """Copy `profile` to `target`, with file paths in place of import paths."""
    text = profile.read_text(errors="replace")
    for name in sorted(modules, key=len, reverse=True):
        text = text.replace(f"\n{name}/", f"\n{modules[name]}/")
    target.write_text(text)
