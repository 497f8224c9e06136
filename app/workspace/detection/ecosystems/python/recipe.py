"""What one CI job or task runner's environment installs and runs, read from its commands."""

import posixpath
import re
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from app.workspace.detection.ecosystems.python.manifest import (
    PYPROJECT,
    get_requirement_name,
    list_strings,
    split_lines,
)
from app.workspace.detection.files import ProjectFiles

ALL = "*"  # In `Recipe.extras`, it stands for every extra.
MAX_COMMANDS = 500
MAX_LINE_CHARACTERS = 4000
MAX_SCRIPT_DEPTH = 4
PYTHON = re.compile(r"python[\d.]*|pypy3?")
ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)=(.*)", re.DOTALL)
VARIABLE = re.compile(r"\$[{(]?(\w+)[})]?")
MAKE_ASSIGNMENT = re.compile(r"(?m)^(\w+) *[:?]?= *(.*)$")
WITHOUT_DEFAULT_GROUP = re.compile(r"--(no-default-groups|no-dev|only|prod|without)")
PREFIX_WORDS = ("then", "do", "else", "time", "env", "export", "exec", "xvfb-run")
# The options of launchers and installers whose value is the next word.
VALUE_OPTION = re.compile(
    r"-[cEfGiprWX]|-dG|--(concurrency|constraint|context|data-file|directory|extras?|find-links"
    r"|from|group|include|(extra-)?index-url|no-(binary|extra|group)|omit|only(-binary|-group)?"
    r"|package|project|python|rcfile|requirements?|resolution|source|upgrade-(package|strategy)"
    r"|with(out|-editable|-requirements)?)"
)


@dataclass(frozen=True)
class ProgramCall:
    """A command without its launchers: `uv run python -m pytest -q` has the program `pytest`."""

    program: str
    arguments: tuple[str, ...]
    directory: str  # Relative to the project's directory.
    variables: dict[str, str]


@dataclass
class Recipe:
    files: ProjectFiles
    source: str  # The file that defines it.
    name: str  # Of the job, environment or session.
    requirements: list[str] = field(default_factory=list)
    requirements_files: list[str] = field(default_factory=list)
    constraints_files: list[str] = field(default_factory=list)
    extras: list[str] = field(default_factory=list)
    groups: list[str] = field(default_factory=list)
    calls: list[ProgramCall] = field(default_factory=list)
    preparation_calls: list[ProgramCall] = field(default_factory=list)  # Tox's `commands_pre`.
    variables: dict[str, str] = field(default_factory=dict)
    directory: str = ""  # The working directory of the next command.
    has_url_requirement: bool = False
    _command_count: int = 0

    @property
    def has_dependencies(self) -> bool:
        return bool(self.requirements or self.requirements_files or self.extras or self.groups)

    def add_script(self, text: str, depth: int = 0) -> None:
        for line in split_lines(text):
            directory = self.directory
            expanded_line = VARIABLE.sub(self._get_variable, line[:MAX_LINE_CHARACTERS])
            for words in _split_commands(expanded_line[:MAX_LINE_CHARACTERS]):
                self.add_command(words, depth)
            if line.startswith("("):
                self.directory = directory

    def add_command(self, words: Sequence[str], depth: int = 0) -> None:
        self._command_count += 1
        if self._command_count > MAX_COMMANDS or depth > MAX_SCRIPT_DEPTH:
            return
        words = list(words)
        variables = {}
        while words and (words[0] in PREFIX_WORDS or ASSIGNMENT.fullmatch(words[0])):
            if assignment := ASSIGNMENT.fullmatch(words.pop(0)):
                variables[assignment[1]] = assignment[2]
        if not words:  # A later assignment is usually in a branch, so the first one wins.
            self.variables = variables | self.variables
            return
        match self._strip_launchers(words):
            case ["cd", directory]:
                if "$" not in directory:
                    self.directory = self.resolve_path(directory)
            case _ if self.directory.startswith(".."):  # It belongs to another project.
                pass
            case ["pip" | "pip3", "install", *options] | ["uv", "pip", "install", *options]:
                self.add_pip_arguments(options)
            case ["uv" | "poetry" | "pdm" as tool, "sync" | "install", *options]:
                self._add_default_group(options)
                self._add_selection(tool, options)
            case ["make", *options] if not self.directory and "-C" not in options:
                self._add_make_targets(options, depth)
            case ["bash" | "sh", path, *_] | [path, *_] if self._is_shell_script(path):
                self._add_nested_script(self.files.texts[self.resolve_path(path)], depth)
            case ["poe", name, *_] if task := self._find_task("poe", "tasks", name):
                self._add_nested_script(task, depth)
            case [name, *_] if words[0] == "pdm" and (
                task := self._find_task("pdm", "scripts", name)
            ):
                self._add_nested_script(task, depth)
            case [program, *arguments]:
                variables = self.variables | variables
                self.calls.append(ProgramCall(program, tuple(arguments), self.directory, variables))

    def add_pip_arguments(self, words: Sequence[str]) -> None:
        for option, value in _iter_options(words):
            if option in ("-r", "--requirement", "--requirements"):
                self.requirements_files.append(self.resolve_path(value))
            elif option in ("-c", "--constraint"):
                self.constraints_files.append(self.resolve_path(value))
            elif option in ("--group", "--extra"):
                self._add_selection("uv", [option, value])
            elif not option:
                self.add_requirement(value)

    def add_requirement(self, requirement: str) -> None:
        if "://" in requirement:
            self.has_url_requirement = True
        elif match := re.fullmatch(r"(?:\./?|.*\.(?:whl|gz)\)?)\[(.+)\]", requirement):
            self.extras += re.findall(r"[\w.-]+", match[1])
        elif get_requirement_name(requirement) and not re.search(r"[${]", requirement):
            self.requirements.append(requirement)

    def resolve_path(self, path: str) -> str:
        """Return `path`, given in the working directory, relative to the project's directory."""
        project_directory = f"/tree/{self.files.directory}"
        absolute_path = posixpath.join(project_directory, self.directory, path)
        relative_path = posixpath.relpath(absolute_path, project_directory)
        return "" if relative_path == "." else relative_path

    def _get_variable(self, match: re.Match[str]) -> str:
        return self.variables.get(match[1], match[0])

    def _strip_launchers(self, words: list[str]) -> list[str]:
        while words:
            program = re.sub(r"^[\w./-]*env/bin/", "", words[0])
            match [program, *words[1:]]:
                case ["uv", "run", *rest] | ["uv", "tool", "run", *rest] | ["uvx", *rest]:
                    words = _skip_options(rest)
                    options = rest[: len(rest) - len(words)]
                    self._add_selection("uv", options)
                case ["poetry" | "pdm" | "pipenv" | "pipx" | "coverage", "run", *rest]:
                    # In `coverage run`, `-p` takes no value.
                    words = _skip_options(rest, flags=("-p",) if program == "coverage" else ())
                case [_, *rest] if PYTHON.fullmatch(program):
                    words = _skip_options(rest, flags=("-E",))
                case _:
                    return [program, *words[1:]]
        return words

    def _add_default_group(self, options: Sequence[str]) -> None:
        if not any(map(WITHOUT_DEFAULT_GROUP.match, options)):
            self.groups.append("dev")

    def _add_selection(self, tool: str, options: Sequence[str]) -> None:
        """Add the extras and groups that the `options` of `tool` select."""
        for option, value in _iter_options(options):
            names = re.findall(r"[\w.:-]+", value)
            if option == "--all-extras" or ":all" in value:
                self.extras.append(ALL)
            elif option in ("--extra", "--extras", "-E"):
                self.extras += names
            elif option == "--with" and tool == "uv":
                self.add_requirement(value)
            elif option == "--with-requirements":
                self.requirements_files.append(self.resolve_path(value))
            elif option in ("--group", "--only-group", "--with", "--only", "-G"):
                self.groups += names
                if tool == "pdm":  # It calls an extra a group.
                    self.extras += names

    def _is_shell_script(self, path: str) -> bool:
        text = self.files.texts.get(self.resolve_path(path), "")
        return bool(text) and (path.endswith(".sh") or bool(re.match(r"#!.*\b(ba)?sh\b", text)))

    def _find_task(self, tool: str, table: str, name: str) -> str:
        task = self.files.get_value(PYPROJECT, "tool", tool, table, name)
        if isinstance(task, dict):
            task = task.get("cmd") or task.get("shell")
        return " ".join(list_strings(task))

    def _add_nested_script(self, text: str, depth: int) -> None:
        directory = self.directory
        self.add_script(text, depth + 1)
        self.directory = directory

    def _add_make_targets(self, targets: Sequence[str], depth: int) -> None:
        makefile = self.files.texts.get("Makefile", "").replace("\r\n", "\n")
        self.variables = dict(MAKE_ASSIGNMENT.findall(makefile)) | {"MAKE": "make"} | self.variables
        for target in targets[:MAX_COMMANDS]:
            rule = re.search(rf"(?m)^{re.escape(target)} *:(?!=)(.*)\n((?:\t.*\n?)*)", makefile)
            if rule:
                self.add_command(["make", *rule[1].partition("#")[0].split()], depth + 1)
                for line in split_lines(rule[2]):
                    self._add_nested_script(line.lstrip("@-+"), depth)


def _split_commands(line: str) -> Iterator[list[str]]:
    """Yield the words of each simple command in `line`, without redirections."""
    lexer = shlex.shlex(line, posix=True, punctuation_chars="();|&")
    lexer.whitespace_split = True
    lexer.commenters = ""
    try:
        tokens = list(lexer)
    except ValueError:  # A string that continues on the next line.
        return
    words: list[str] = []
    is_redirection = False
    for token in [*tokens, ";"]:
        if token and not token.strip("();|&"):
            yield words
            words = []
            is_redirection = False
        elif is_redirection or re.match(r"\d?>", token):
            is_redirection = True
        else:
            words.append(token)


def _iter_options(words: Sequence[str]) -> Iterator[tuple[str, str]]:
    """Yield (option, value) pairs. The option of a positional argument is ""."""
    remaining_words = iter(words)
    for word in remaining_words:
        if VALUE_OPTION.fullmatch(word):
            yield word.replace("-dG", "-G"), next(remaining_words, "")
        elif word.startswith("--"):
            option, _, value = word.partition("=")
            yield option, value
        elif word.startswith("-e"):
            yield "", word[2:]
        elif word.startswith("-"):
            yield word[:2], word[2:]
        else:
            yield "", word


def _skip_options(words: list[str], flags: Sequence[str] = ()) -> list[str]:
    """Return `words` from the first positional argument on. Those in `flags` take no value."""
    index = 0
    while index < len(words) and words[index].startswith("-"):
        index += 2 if VALUE_OPTION.fullmatch(words[index]) and words[index] not in flags else 1
    return words[index:]
