"""Expands a package's script into a tree of the scripts and programs that it runs."""

import re
import shlex
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase

from app.workspace.detection.ecosystems.node import roles
from app.workspace.detection.ecosystems.node.package_managers import PackageManager
from app.workspace.detection.ecosystems.node.roles import Role
from app.workspace.detection.files import MAX_SCRIPT_CHARACTERS, ProjectFiles

MAX_EXPANDED_SCRIPTS = 200
MAX_DEPTH = 10
COMMAND = re.compile(r"""(?:'[^']*'|"(?:\\.|[^"\\])*"|\\.|\$\([^()]*\)|(?<!&)&(?!&)|[^&;])+""")
# Such a command affects those after it, so they stay together.
STATEFUL_COMMAND = re.compile(r"(?:cd|export|set|source|if|for|while|case|\.) |[({]|\w+=\S*$")
SCRIPT_CALL = re.compile(
    r"(?:(?:p?npm|yarn)(?: (?:-s|--silent))?(?: run(?:-script)?)?"
    r"|bun run|bun(?! test\b)|node --run)"
    r"(?: (?:-s|--silent|--if-present))* (?P<name>\S+)(?: (?:-s|--silent|--if-present))*"
    r"(?: --(?= ))?(?P<arguments> .*)?"
)
SCRIPT_LIST = re.compile(r"(?:npm-run-all2?|run-[sp]|concurrently) (.*)")
BROWSER_DRIVER = re.compile(r"playwright|puppeteer|karma|cypress|webdriver|@vitest/browser")
NO_EMIT = re.compile(r'"(?:noEmit|emitDeclarationOnly)"\s*:\s*true')


@dataclass(frozen=True, eq=False)
class ScriptTask:
    """A call of a script, which has `children`, or else a single command with a `role`."""

    command: str  # Runs the task from a plain shell.
    role: Role = "unknown"
    text: str = ""  # A single command, as the script has it.
    children: tuple[ScriptTask, ...] = ()
    is_rewritten: bool = False  # Then the scripts that call it do something else.

    def iterate_leaves(self) -> Iterator[ScriptTask]:
        if not self.children:
            yield self
        for child in self.children:
            yield from child.iterate_leaves()

    def has_role(self, *expected_roles: Role) -> bool:
        return any(leaf.role in expected_roles for leaf in self.iterate_leaves())

    def select(self, is_selected: Callable[[ScriptTask], bool]) -> list[ScriptTask]:
        """Return the fewest tasks that run exactly the selected leaves."""
        if not self.children:
            return [self] if is_selected(self) else []
        if all(is_selected(leaf) and not leaf.is_rewritten for leaf in self.iterate_leaves()):
            return [self]
        return [task for child in self.children for task in child.select(is_selected)]


def split_commands(script: str) -> list[str]:
    """Split `script` at `&&` and `;`, as far as each command means the same by itself."""
    commands: list[str] = []
    for match in COMMAND.finditer(script):
        command = match[0].strip()
        if "||" in command:
            return [script.strip()]
        if STATEFUL_COMMAND.match(command):
            return [*commands, script[match.start() :].strip()]
        if command:
            commands.append(command)
    return commands


class ScriptExpander:
    def __init__(
        self, files: ProjectFiles, manager: PackageManager, *, has_tested_member: bool
    ) -> None:
        self._files = files
        self.manager = manager
        self.has_tested_member = has_tested_member
        self._expanded_count = 0
        self.scripts = {
            name: script
            for name, script in files.get_table("package.json", "scripts").items()
            if isinstance(script, str)
        }

    def expand_script(
        self, name: str, arguments: str = "", callers: tuple[str, ...] = ()
    ) -> ScriptTask:
        separator = " --" if arguments and self.manager.program == "npm" else ""
        call = f"{self.manager.build_script_call(name)}{separator}{arguments}"
        script = self.scripts[name] + arguments
        self._expanded_count += 1
        is_too_large = (
            len(script) > MAX_SCRIPT_CHARACTERS
            or len(callers) > MAX_DEPTH
            or self._expanded_count > MAX_EXPANDED_SCRIPTS
        )
        if is_too_large or name in callers:
            return ScriptTask(call, roles.get_name_role(name), call)

        callers = (*callers, name)
        children = [self.expand_command(command, callers) for command in split_commands(script)]
        if self.manager.runs_hooks:
            children = [
                *self._expand_hook(f"pre{name}", callers),
                *children,
                *self._expand_hook(f"post{name}", callers),
            ]
        task = ScriptTask(call, "omitted", call, tuple(children))
        is_fixture_installation = name not in ("test", "pretest") and any(
            roles.INSTALLATION.match(child.text) for child in children if not child.children
        )
        if is_fixture_installation:  # Its other commands need what the network would provide.
            return replace(task, children=())
        name_role = roles.get_name_role(name)
        if name_role == "browser" and not BROWSER_DRIVER.search(self._files.texts["package.json"]):
            return task  # Its browser is simulated, as by jsdom.
        return _apply_name_role(task, name_role)

    def expand_command(self, text: str, callers: tuple[str, ...] = ()) -> ScriptTask:
        """Return the task for `text`, which is one command of the script `callers[-1]`."""
        role = roles.get_command_role(text)
        if role != "members" and not re.search(r"[|<>]|&&|;", re.sub(r'"[^"]*"', "", text)):
            call = SCRIPT_CALL.fullmatch(text)
            if call and call["name"] in self.scripts:
                arguments = call["arguments"] or ""
                if text.startswith("npm ") and " -- " not in text:  # Options are then npm's own.
                    arguments = re.sub(r" -\S+", "", arguments)
                return self.expand_script(call["name"], arguments, callers)
            if children := self._expand_script_list(text, callers):
                return ScriptTask(self.manager.build_exec_call(text), children=children)

        # A linter must not edit files, and a runner must exit.
        new_text = roles.FIX_OPTION.sub("", text) if role == "lint" else text
        if role == "test":
            new_text = re.sub(r" --watch(?:All)?(?=\s|$)", "", text)
        if role == "members" and not self.has_tested_member:
            role = "unknown"
        if role == "build" and self._is_type_check(text):
            role = "types"
        command = self.manager.build_exec_call(new_text)
        return ScriptTask(command, role, new_text, is_rewritten=new_text != text)

    def _expand_hook(self, name: str, callers: tuple[str, ...]) -> list[ScriptTask]:
        if name not in self.scripts:
            return []
        hook = self.expand_script(name, callers=callers)
        is_alias = len(hook.children) == 1 and hook.children[0].children
        return list(hook.children) if is_alias else [hook]

    def _expand_script_list(self, text: str, callers: tuple[str, ...]) -> tuple[ScriptTask, ...]:
        """Expand `run-s lint test:*`, `concurrently npm:a npm:b` and `pnpm run /^test:/`."""
        try:
            words = shlex.split(text)
        except ValueError:
            return ()
        if words[:2] == ["pnpm", "run"] and len(words) == 3:
            patterns = _convert_regular_expression(words[2])
        elif SCRIPT_LIST.fullmatch(text):
            arguments = (word for word in words[1:] if not word.startswith("-"))
            patterns = [re.sub(r"^(?:p?npm|yarn)(?::| run | )", "", word) for word in arguments]
        else:
            return ()
        names: list[str] = []
        for pattern in patterns:
            matches = [name for name in self.scripts if _matches_script(name, pattern, words[0])]
            if not matches:  # It is an option's value, or a command that is no script.
                return ()
            names += [name for name in matches if name not in callers]
        return tuple(self.expand_script(name, callers=callers) for name in dict.fromkeys(names))

    def _is_type_check(self, text: str) -> bool:
        """Return whether `text` runs the TypeScript compiler with a project that emits no code."""
        if not re.match(r"(?:vue-)?ts(?:c|go)\b", roles.get_program_text(text)):
            return False
        project = re.search(r" (?:-p|--project) (?:\./)?(\S+\.json)", text)
        configuration = self._files.texts.get(project[1] if project else "tsconfig.json", "")
        return bool(NO_EMIT.search(re.sub(r"(?m)^\s*//.*", "", configuration)))


def _apply_name_role(task: ScriptTask, name_role: Role) -> ScriptTask:
    """Give `name_role` to the commands of a script whose programs do not contradict it."""
    if name_role == "unknown":
        return task
    if task.children:
        return replace(
            task, children=tuple(_apply_name_role(child, name_role) for child in task.children)
        )
    overridden_roles: dict[Role, tuple[Role, ...]] = {
        "omitted": ("unknown", "build", "test", "lint", "types"),
        "browser": ("unknown", "build", "test"),
        "build": ("unknown", "types", "members"),
    }
    is_overridden = task.role in overridden_roles.get(name_role, ("unknown", "build"))
    if name_role == "browser" and re.search(r"\bjest\b|jsdom|happy-dom", task.text):
        is_overridden = False
    return replace(task, role=name_role) if is_overridden else task


def _convert_regular_expression(word: str) -> list[str]:
    """Return globs for a pattern such as `/^test:.*/`. Other patterns could take long to match."""
    match = re.fullmatch(r"/(\^?)([\w:-]*)(?:\.[*+])?(\$?)/", word)
    if not match:
        return []
    is_closed = match[3] and "." not in word
    return [f"{'' if match[1] else '**'}{match[2]}{'' if is_closed else '**'}"]


def _matches_script(name: str, pattern: str, program: str) -> bool:
    # For npm-run-all, `*` stops at a colon and `**` does not.
    may_span_colons = "**" in pattern or program == "concurrently"
    has_same_depth = name.count(":") == pattern.count(":")
    return (may_span_colons or has_same_depth) and fnmatchcase(name, pattern)
