"""Reads the dependencies that a Python project declares, in any packaging tool's format."""

import ast
import configparser
import posixpath
import re
import warnings
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from packaging.utils import canonicalize_name

from app.workspace.detection.files import ProjectFiles

PYPROJECT = "pyproject.toml"
PACKAGE_MANIFESTS = (PYPROJECT, "setup.py", "setup.cfg")
REQUIREMENTS_FILE = re.compile(
    r"(?:(?:tests?|testing|ci|\.ci)/)?[\w.-]*requirements[\w.-]*\.txt"
    r"|(?:\.?requirements|reqs)/[\w.-]+\.txt"
)
MAX_REQUIREMENTS_FILES = 20

type DependencyLists = Mapping[str, list[str]]  # The requirements of each extra, group or file.


@dataclass(frozen=True)
class PythonManifest:
    name: str
    is_package: bool  # Whether the project itself can be installed.
    dependencies: list[str]
    extras: DependencyLists
    groups: DependencyLists  # The standard ones, and each packaging tool's own.
    requirements_files: DependencyLists

    def list_requirements(self) -> list[str]:
        tables = (self.groups, self.extras, self.requirements_files)
        optional = (item for table in tables for items in table.values() for item in items)
        return [*self.dependencies, *optional]


def read_manifest(files: ProjectFiles) -> PythonManifest:
    pyproject = files.get_table(PYPROJECT)
    poetry = files.get_table(PYPROJECT, "tool", "poetry")
    setup_cfg = read_ini(files, "setup.cfg")
    setup_keywords = _read_setup_keywords(files)
    names = [
        files.get_value(PYPROJECT, "project", "name"),
        poetry.get("name"),
        setup_cfg.get("metadata", {}).get("name"),
        *setup_keywords.get("name", []),
    ]
    dependencies = [
        *list_strings(files.get_value(PYPROJECT, "project", "dependencies")),
        *_convert_dependency_table(poetry.get("dependencies")),
        *_convert_dependency_table(files.get_value("Pipfile", "packages")),
        *split_lines(setup_cfg.get("options", {}).get("install_requires", "")),
        *setup_keywords.get("install_requires", []),
    ]
    is_package = "setup.py" in files.paths or bool({"project", "build-system"} & pyproject.keys())
    is_excluded = poetry.get("package-mode") is False or (
        files.get_value(PYPROJECT, "tool", "uv", "package") is False
    )
    return PythonManifest(
        name=get_requirement_name(next(iter(list_strings(names)), "")),
        is_package=(is_package or bool(poetry)) and not is_excluded,
        dependencies=dependencies,
        extras=_read_extras(files),
        groups=_read_groups(files, setup_keywords.get("tests_require", [])),
        requirements_files={
            path: _read_requirements_file(files, path)
            for path in list_requirements_files(files.paths)
        },
    )


def list_requirements_files(paths: Collection[str]) -> list[str]:
    return sorted(filter(REQUIREMENTS_FILE.fullmatch, paths))[:MAX_REQUIREMENTS_FILES]


def get_requirement_name(requirement: str) -> str:
    """Return the normalized package name, or "" for an option, a path or a URL."""
    match = re.match(r"\s*([A-Za-z0-9][\w.-]*+)\s*(?:$|[\[(<>=!~;@#])", requirement)
    return canonicalize_name(match[1]) if match else ""


def get_requirement_names(requirements: Iterable[str]) -> set[str]:
    return set(map(get_requirement_name, requirements)) - {""}


def read_ini(files: ProjectFiles, path: str) -> dict[str, dict[str, str]]:
    parser = configparser.ConfigParser(interpolation=None, strict=False)
    with suppress(configparser.Error):  # The tool that owns the file reports a syntax error.
        parser.read_string(files.texts.get(path, ""))
        return {name: dict(parser[name]) for name in parser.sections()}
    return {}


def parse_python(files: ProjectFiles, path: str) -> ast.Module:
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(files.texts.get(path, ""))
    except SyntaxError, ValueError, RecursionError, MemoryError:
        return ast.Module([], [])


def find_assignments(module: ast.Module) -> dict[str, ast.expr]:
    """Return the first value that is assigned to each name."""
    values: dict[str, ast.expr] = {}
    for node in ast.walk(module):
        if isinstance(node, ast.Assign) and isinstance(node.targets[0], ast.Name):
            values.setdefault(node.targets[0].id, node.value)
    return values


def list_literals(node: ast.AST, assignments: Mapping[str, ast.expr]) -> list[str]:
    """Return the string literals in `node`, including those of a variable that it names."""
    literals = []
    pending = [node]
    visited_names = set()
    while pending:
        match pending.pop():
            case ast.Constant(value=str() as text):
                literals.append(text)
            case ast.Name(id=name) if name in assignments and name not in visited_names:
                visited_names.add(name)
                pending.append(assignments[name])
            case ast.List() | ast.Tuple() | ast.Starred() | ast.BinOp(op=ast.Add()) as parent:
                pending += reversed(list(ast.iter_child_nodes(parent)))
    return literals


def list_strings(value: object) -> list[str]:
    items = value if isinstance(value, list) else [value]
    return [item for item in items if isinstance(item, str)]


def split_lines(text: str) -> list[str]:
    """Return the lines of `text` without comments, with continuation lines joined."""
    lines = re.sub(r"\\\r?\n", " ", text).splitlines()
    return list(filter(None, (re.split(r"(?:^|\s)#", line)[0].strip() for line in lines)))


def _read_setup_keywords(files: ProjectFiles) -> dict[str, list[str]]:
    module = parse_python(files, "setup.py")
    assignments = find_assignments(module)
    return {
        node.arg: list_literals(node.value, assignments)
        for node in ast.walk(module)
        if isinstance(node, ast.keyword)
        and node.arg in ("name", "install_requires", "tests_require")
    }


def _read_extras(files: ProjectFiles) -> DependencyLists:
    tables = (
        files.get_table(PYPROJECT, "tool", "poetry", "extras"),
        files.get_table(PYPROJECT, "tool", "setuptools", "dynamic", "optional-dependencies"),
        files.get_table(PYPROJECT, "project", "optional-dependencies"),
    )
    extras = {name: list_strings(value) for table in tables for name, value in table.items()}
    for name, text in read_ini(files, "setup.cfg").get("options.extras_require", {}).items():
        extras[name] = split_lines(text)
    extras |= dict(_iter_setup_extras(files))
    return {name: value for name, value in extras.items() if re.fullmatch(r"\w[\w.-]*", name)}


def _iter_setup_extras(files: ProjectFiles) -> Iterator[tuple[str, list[str]]]:
    module = parse_python(files, "setup.py")
    assignments = find_assignments(module)
    for node in ast.walk(module):
        if not (isinstance(node, ast.keyword) and node.arg == "extras_require"):
            continue
        table = assignments.get(node.value.id) if isinstance(node.value, ast.Name) else node.value
        if isinstance(table, ast.Dict):
            for key, value in zip(table.keys, table.values, strict=True):
                if isinstance(key, ast.Constant):
                    yield str(key.value), list_literals(value, assignments)
        elif isinstance(table, ast.Call):  # As in `dict(test=[...])`.
            for keyword in table.keywords:
                yield keyword.arg or "", list_literals(keyword.value, assignments)


def _read_groups(files: ProjectFiles, tests_require: list[str]) -> DependencyLists:
    groups = {
        name: list_strings(value)
        for name, value in files.get_table(PYPROJECT, "tool", "pdm", "dev-dependencies").items()
    }
    for name in files.get_table(PYPROJECT, "tool", "poetry", "group"):
        table = files.get_value(PYPROJECT, "tool", "poetry", "group", name, "dependencies")
        groups[name] = _convert_dependency_table(table)
    legacy_requirements = [
        *_convert_dependency_table(
            files.get_value(PYPROJECT, "tool", "poetry", "dev-dependencies")
        ),
        *list_strings(files.get_value(PYPROJECT, "tool", "uv", "dev-dependencies")),
        *_convert_dependency_table(files.get_value("Pipfile", "dev-packages")),
    ]
    if tests_require:
        groups.setdefault("test", []).extend(tests_require)
    if legacy_requirements:
        groups.setdefault("dev", []).extend(legacy_requirements)
    standard_groups = files.get_table(PYPROJECT, "dependency-groups")
    for name in standard_groups:
        groups.setdefault(name, []).extend(_expand_group(standard_groups, name))
    return groups


def _expand_group(groups: Mapping[str, Any], name: str) -> list[str]:
    requirements = []
    names = [name]
    for current_name in names:  # It grows while it is read.
        entries = groups.get(current_name)
        requirements += list_strings(entries)
        for entry in entries if isinstance(entries, list) else ():
            included = list_strings(entry.get("include-group")) if isinstance(entry, dict) else []
            names += [other for other in included if other not in names]
    return requirements


def _convert_dependency_table(table: object) -> list[str]:
    """Return a dependency `table` of Poetry or Pipenv as requirements."""
    requirements = []
    for name, value in table.items() if isinstance(table, dict) else ():
        constraint = value.get("version") if isinstance(value, dict) else value
        if name != "python" and get_requirement_name(name):
            requirements.append(name + _convert_constraint(str(constraint)))
    return requirements


def _convert_constraint(constraint: str) -> str:
    if match := re.fullmatch(r"\^ *(([1-9]\d*)[\d.]*)", constraint):
        return f">={match[1]},=={match[2]}.*"
    if match := re.fullmatch(r"[\^~] *((\d+\.\d+)[\d.]*)", constraint):
        return f">={match[1]},=={match[2]}.*"
    if re.fullmatch(r"\d[\w.*]*", constraint):
        return f"=={constraint}"
    is_standard = re.fullmatch(r"(?:[<>!=~]=|[<>])[\w.*,<>=! ]+", constraint)
    return constraint if is_standard else ""


def _read_requirements_file(files: ProjectFiles, path: str) -> list[str]:
    """Return the lines of `path`, and of the files that it includes."""
    lines = []
    paths = [path]
    for current_path in paths:  # It grows while it is read.
        for line in split_lines(files.texts.get(current_path, "")):
            lines.append(line)
            if match := re.fullmatch(r"(?:-r|--requirement)[ =]*(\S+)", line):
                directory = posixpath.dirname(current_path)
                included_path = posixpath.normpath(posixpath.join(directory, match[1]))
                if included_path in files.texts and included_path not in paths:
                    paths.append(included_path)
    return lines
