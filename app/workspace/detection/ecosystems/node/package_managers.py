"""Chooses a package's package manager, and builds its commands."""

import re
import shlex
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from app.workspace.detection.files import ProjectFiles
from app.workspace.detection.model import SourcedCommand

ASSIGNMENTS = re.compile(r"""(?:\w+=(?:'[^']*'|"[^"]*"|[^\s'"])* +)*""")
SHELL_SYNTAX = re.compile(r"[|&;<>$`(\n]")
# These need no node_modules/.bin on PATH.
GLOBAL_PROGRAM = re.compile(
    r"(?:node|npx|p?npm|yarn|bunx?|make|(?:ba)?sh|rm|mkdir|cp|mv|echo|\S*/\S*)(?: |$)"
)
# Options of an installation in CI without which it may fail.
RESOLUTION_OPTION = re.compile(r"--legacy-peer-deps|--force|--allow-(?:git|remote)=\w+")


@dataclass(frozen=True)
class PackageManager:
    program: str
    lock_files: tuple[str, ...]
    install: str
    install_locked: str
    update_lock: str
    exec_prefix: str  # Runs a program from the dependencies.
    runs_hooks: bool = True  # Whether `pretest` and `posttest` run with `test`.
    hides_packages: bool = False  # Whether Node may find packages only under `exec_prefix`.

    def build_script_call(self, name: str) -> str:
        if name == "test" and self.program != "bun":  # `bun test` is a test runner.
            return f"{self.program} test"
        return f"{self.program} run {shlex.quote(name)}"

    def build_exec_call(self, text: str) -> str:
        """Return a command that runs `text`, which is part of a script, as the script would."""
        if SHELL_SYNTAX.search(text):
            prefix = "npm exec" if self.program == "npm" else f"{self.exec_prefix} sh"
            return f"{prefix} -c {shlex.quote(text)}"
        assignments = ASSIGNMENTS.match(text)
        start = assignments.end() if assignments else 0
        if GLOBAL_PROGRAM.match(text, start) and not self.hides_packages:
            return text
        return f"{text[:start]}{self.exec_prefix} {text[start:]}"


NPM = PackageManager(
    program="npm",
    lock_files=("npm-shrinkwrap.json", "package-lock.json"),
    install="npm install",
    install_locked="npm ci",
    update_lock="npm install --package-lock-only --ignore-scripts",
    exec_prefix="npx",
)
PNPM = PackageManager(
    program="pnpm",
    lock_files=("pnpm-lock.yaml",),
    install="pnpm install --no-frozen-lockfile",
    install_locked="pnpm install --frozen-lockfile",
    update_lock="pnpm install --lockfile-only --no-frozen-lockfile --ignore-scripts",
    exec_prefix="pnpm exec",
)
CLASSIC_YARN = PackageManager(
    program="yarn",
    lock_files=("yarn.lock",),
    install="yarn install --ignore-engines",
    install_locked="yarn install --frozen-lockfile --ignore-engines",
    # It cannot update the lock file without installing.
    update_lock="yarn install --ignore-scripts --ignore-engines --modules-folder /tmp/node_modules",
    exec_prefix="yarn --silent exec --",
)
MODERN_YARN = PackageManager(
    program="yarn",
    lock_files=("yarn.lock",),
    install="yarn install --no-immutable",
    install_locked="yarn install --immutable",
    update_lock="YARN_ENABLE_IMMUTABLE_INSTALLS=false yarn install --mode=update-lockfile",
    exec_prefix="yarn exec",
    runs_hooks=False,
    hides_packages=True,
)
BUN = PackageManager(
    program="bun",
    lock_files=("bun.lock", "bun.lockb"),
    install="bun install",
    install_locked="bun install --frozen-lockfile",
    update_lock="bun install --lockfile-only --ignore-scripts",
    exec_prefix="bun run",
)
# If a package has several lock files and nothing else decides, the first is used.
MANAGERS = {manager.program: manager for manager in (PNPM, CLASSIC_YARN, BUN, NPM)}
TEXT_LOCK_FILES = ("package-lock.json", "pnpm-lock.yaml", "yarn.lock", "bun.lock")
CONFIGURATION_FILES = {"pnpm-workspace.yaml": "pnpm", ".yarnrc.yml": "yarn", "bunfig.toml": "bun"}


def find_package_manager(files: ProjectFiles, ci_commands: Sequence[str]) -> PackageManager:
    """Return the package manager of `files`, which is a workspace's root or a single package."""
    name, _, version = _get_declared_manager(files).partition("@")
    if name not in MANAGERS:
        locked = [key for key, manager in MANAGERS.items() if find_lock_file(files, manager)]
        configured = [key for path, key in CONFIGURATION_FILES.items() if path in files.paths]
        used_in_ci = [key for key in MANAGERS if _list_installations(ci_commands, key)]
        # Without a lock file, a job that tries another package manager does not decide.
        unlocked = configured or (["npm"] if "npm" in used_in_ci else used_in_ci) or ["npm"]
        name = ([key for key in locked if key in used_in_ci] or locked or unlocked)[0]
    if name == "yarn" and _is_modern_yarn(files, version):
        return MODERN_YARN
    return MANAGERS[name]


def find_lock_file(files: ProjectFiles, manager: PackageManager) -> str | None:
    return next((name for name in manager.lock_files if name in files.paths), None)


def derive_installation(
    files: ProjectFiles, manager: PackageManager, ci_commands: Sequence[str]
) -> SourcedCommand:
    lock_file = find_lock_file(files, manager)
    text = manager.install_locked if lock_file else manager.install
    if manager is NPM:
        installations = _list_installations(ci_commands, "npm")
        if lock_file and installations and all(words[1] != "ci" for words in installations):
            text = "npm install --no-save"  # `npm ci` rejects an outdated lock file.
        text += _get_resolution_options(ci_commands)
    return SourcedCommand(text, lock_file or "package.json")


def derive_lock_update(
    files: ProjectFiles, manager: PackageManager, ci_commands: Sequence[str]
) -> SourcedCommand | None:
    lock_file = find_lock_file(files, manager)
    options = _get_resolution_options(ci_commands) if manager is NPM else ""
    return SourcedCommand(manager.update_lock + options, lock_file) if lock_file else None


def _get_declared_manager(files: ProjectFiles) -> str:
    """Return the declared name and version, such as "pnpm@10.1.0", or ""."""
    declared = files.get_value("package.json", "packageManager")
    if isinstance(declared, str):
        return declared
    engine = files.get_table("package.json", "devEngines", "packageManager")
    return f"{engine.get('name', '')}@{engine.get('version', '')}"


def _is_modern_yarn(files: ProjectFiles, version: str) -> bool:
    if major := re.search(r"\d+", version):
        return major[0] not in ("0", "1")
    return ".yarnrc.yml" in files.paths or "\n__metadata:" in files.texts.get("yarn.lock", "")


def _list_installations(ci_commands: Iterable[str], program: str) -> list[list[str]]:
    """Return the words of each command that installs the project, and no other package."""
    pattern = re.compile(rf"{program}(?: (?:ci|i|install)(?= |$)|(?<=yarn))(?: +--[\w=-]+)*")
    return [command.split() for command in ci_commands if pattern.fullmatch(command)]


def _get_resolution_options(ci_commands: Sequence[str]) -> str:
    words = (word for words in _list_installations(ci_commands, "npm") for word in words)
    return "".join(f" {word}" for word in dict.fromkeys(filter(RESOLUTION_OPTION.fullmatch, words)))
