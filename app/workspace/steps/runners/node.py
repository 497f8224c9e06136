"""Makes JavaScript test runners write a report.

Runners on Node are not recognised here: `reporters/node/preload.cjs` finds them when they start.
"""

import json
import os
import re
import shlex
from collections.abc import Mapping
from pathlib import Path

from app.workspace.steps.protocol import DEFAULT_NO_COLOR, JUNIT_PATH, REPORTERS_MOUNT, WRAPPER_PATH
from app.workspace.steps.runners.command import InstrumentedCommand, drop_fail_fast

LAUNCHERS = re.compile(r"cross-env|dotenv|npx|bunx|corepack|c8|nyc|istanbul|node")
# These run scripts through the shell in the setting `script-shell`.
DRIVERS = re.compile(r"p?npm|yarn|npm-run-all2?|run-[sp]|concurrently|lerna|turbo")
PRELOAD_OPTION = f"--require {REPORTERS_MOUNT}/node/preload.cjs"
# The sandbox sets these and CI does not. They change colours and how `readline` handles keys.
TERMINAL_DEFAULTS = {"TERM": "dumb", "NO_COLOR": DEFAULT_NO_COLOR}
REPORTS_VARIABLE = "JANITOR_NODE_REPORTS"


def instrument_program(
    name: str, head: list[str], options: list[str], report_prefix: str
) -> InstrumentedCommand | None:
    if name == "bun":
        return _instrument_bun(head, options, report_prefix)
    if name == "yarn" and _is_modern_yarn():
        return _instrument_modern_yarn(head, options)
    if name == "node" and options[:1] == ["--run"]:  # It has no setting for its shell.
        arguments = [*head[:-1], "npm", "run", "--ignore-scripts", *options[1:]]
        return InstrumentedCommand(arguments, "driver", "node")
    if DRIVERS.fullmatch(name):
        return InstrumentedCommand([*head, *options], "driver", "node")
    return None


def enable_preload(
    command: InstrumentedCommand, environment: Mapping[str, str], report_prefix: str
) -> tuple[list[str], dict[str, str]]:
    """Return the arguments and the environment with which any runner on Node reports."""
    new_environment = dict(environment)
    new_environment.pop(REPORTS_VARIABLE, None)
    if command.language == "node" or LAUNCHERS.fullmatch(command.arguments[0]):
        new_environment = dict(new_environment.items() - TERMINAL_DEFAULTS.items())
    # A runner that writes its own report may have tests that start other runners.
    texts = (*command.arguments, *environment.values())
    if command.kind == "runner" or any(JUNIT_PATH in text for text in texts):
        return command.arguments, new_environment

    new_environment[REPORTS_VARIABLE] = f"{report_prefix}.runs"
    own_options = environment.get("NODE_OPTIONS", "").replace(PRELOAD_OPTION, "").strip()
    new_environment["NODE_OPTIONS"] = f"{own_options} {PRELOAD_OPTION}".strip()
    arguments = list(command.arguments)
    if any(Path(argument).name in ("env", "cross-env") for argument in arguments):
        for index, argument in enumerate(arguments):
            if argument.startswith("NODE_OPTIONS="):
                arguments[index] = f"{argument} {PRELOAD_OPTION}"
    return arguments, new_environment


def collect_reports(report_prefix: str) -> bool:
    """Join the step's reports in `<report_prefix>.node`, and return whether a runner started."""
    directory = Path(f"{report_prefix}.runs")
    if not directory.is_dir():
        return False
    with Path(f"{report_prefix}.node").open("wb") as joined_report:
        joined_report.writelines(map(Path.read_bytes, sorted(directory.iterdir())))
    return True


def _is_modern_yarn() -> bool:
    """Yarn 2 and later keep their state in one of these files, at the workspace's root."""
    markers = (".yarnrc.yml", ".pnp.cjs", "node_modules/.yarn-state.yml")
    directories = (Path.cwd(), *Path.cwd().parents)
    return any((directory / name).exists() for directory in directories for name in markers)


def _read_scripts() -> dict[str, str]:
    try:
        return dict(json.loads(Path("package.json").read_bytes())["scripts"])
    except OSError, ValueError, LookupError, TypeError:
        return {}


def _instrument_bun(
    head: list[str], options: list[str], report_prefix: str
) -> InstrumentedCommand | None:
    if options[:1] == ["test"]:
        return _instrument_bun_test(head, drop_fail_fast(options), report_prefix)
    words = [option for option in options if option != "run" and not option.startswith("-")]
    if "--filter" not in options and not (words and words[0] in _read_scripts()):
        return None
    # Bun runs scripts with the first `bash` on PATH, and that is the wrapper's name.
    path = f"PATH={Path(WRAPPER_PATH).parent}:{os.environ['PATH']}"
    return InstrumentedCommand(["env", path, *head, *options], "driver", "node")


def _instrument_bun_test(
    head: list[str], options: list[str], report_prefix: str
) -> InstrumentedCommand:
    if own_report := re.search(r"\0--reporter-outfile[=\0]([^\0]+)", "\0".join(options)):
        return InstrumentedCommand([*head, *options], "runner", "node", junit_path=own_report[1])
    added_options = ["--reporter=junit", f"--reporter-outfile={report_prefix}.bun"]
    return InstrumentedCommand([*head, *options, *added_options], "runner", "node", "bun")


def _instrument_modern_yarn(head: list[str], options: list[str]) -> InstrumentedCommand:
    """Yarn 2 and later ignore `script-shell`, so the script is handed to the wrapper directly."""
    words = options[1:] if options[:1] == ["run"] else options
    script = _read_scripts().get(words[0]) if words else None
    if not isinstance(script, str):
        return InstrumentedCommand([*head, *options], "driver", "node")
    text = f"{script} {shlex.join(words[1:])}".strip()
    return InstrumentedCommand([*head, "exec", WRAPPER_PATH, "-c", text], "driver", "node")
