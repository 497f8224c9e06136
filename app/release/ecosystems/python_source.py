"""Follows a Python name through assignments and imports to its literal. No code is executed."""

import ast
import posixpath
import re
import warnings
from collections.abc import Iterator, Sequence
from functools import partial

from app.domain.versions import Version
from app.release.ecosystems.model import SourceTree, VersionLocation, join_path

# Each (path, name) that a search has visited. It ends import cycles.
Visited = set[tuple[str, str]]

_STRING_PREFIX = re.compile(r"""[uUrR]?(?:'''|\"\"\"|'|")v?""")


class PythonModule:
    def __init__(self, tree: SourceTree, path: str, roots: Sequence[str]) -> None:
        """`roots` are the directories in which absolute imports are resolved."""
        self._tree = tree
        self._path = path
        self._roots = roots
        self._text = tree.read(path) or ""
        # Same length as the text, so that offsets are valid for both.
        self._source = re.sub(r"[\ud800-\udfff]", "?", self._text).replace("\ufeff", "\f", 1)
        try:
            with warnings.catch_warnings(action="ignore"):
                self.syntax = ast.parse(self._source)
        except SyntaxError, ValueError, RecursionError, MemoryError:
            self.syntax = ast.Module([], [])

    def locate_name(self, name: str, visited: Visited | None = None) -> VersionLocation | None:
        """Locate the version literal that the module-level `name` is derived from."""
        visited = set() if visited is None else visited
        if (self._path, name) in visited:
            return None
        visited.add((self._path, name))
        for statement in reversed(list(_walk_statements(self.syntax.body))):
            if value := _get_assigned_value(statement, name):
                return self.locate_expression(value, visited)
            if not isinstance(statement, ast.ImportFrom):
                continue
            for alias in statement.names:
                if (alias.asname or alias.name) not in (name, "*"):
                    continue
                module = self._import_module(statement.module or "", statement.level)
                imported_name = name if alias.name == "*" else alias.name
                if module and (location := module.locate_name(imported_name, visited)):
                    return location
        return None

    def locate_expression(
        self, node: ast.expr, visited: Visited | None = None
    ) -> VersionLocation | None:
        match node:
            case ast.Constant(value=str(value)):
                return self._locate_string(node, value)
            case ast.Tuple(elts=elements) | ast.List(elts=elements):
                return self._locate_numbers(elements)
            case ast.Name(id=name):
                return self.locate_name(name, visited)
            case ast.Attribute(value=ast.Name() | ast.Attribute() as owner, attr=name):
                module = self._import_alias(ast.unparse(owner))
                return module.locate_name(name, visited) if module else None
            case ast.Call(
                func=ast.Attribute(value=ast.Constant(value="."), attr="join"), args=[argument]
            ):
                return self._locate_components(argument, visited)
            case ast.BinOp(left=ast.Constant(value="%d.%d.%d" | "%s.%s.%s"), right=argument):
                return self._locate_components(argument, visited)
        return None

    def _locate_components(self, node: ast.expr, visited: Visited | None) -> VersionLocation | None:
        """Locate the tuple in an expression such as `map(str, VERSION)`."""
        names = [child.id for child in ast.walk(node) if isinstance(child, ast.Name)]
        return next(filter(None, (self.locate_name(name, visited) for name in names)), None)

    def _locate_string(self, node: ast.expr, value: str) -> VersionLocation | None:
        text = value.removeprefix("v")
        prefix = _STRING_PREFIX.match(self._text, self._get_offset(node.lineno, node.col_offset))
        if not (prefix and Version.parse(text) and self._text.startswith(text, prefix.end())):
            return None
        return VersionLocation(
            self._path, prefix.end(), prefix.end() + len(text), text, Version.format_pep440
        )

    def _locate_numbers(self, elements: list[ast.expr]) -> VersionLocation | None:
        numbers = [
            node.value
            for node in elements
            if isinstance(node, ast.Constant) and type(node.value) is int
        ]
        if len(numbers) < 2 or len(numbers) != len(elements):
            return None
        last = elements[-1]
        start = self._get_offset(elements[0].lineno, elements[0].col_offset)
        end = self._get_offset(last.end_lineno or 0, last.end_col_offset or 0)
        return VersionLocation(
            self._path,
            start,
            end,
            ".".join(map(str, numbers)),
            partial(_format_tuple, len(numbers)),
        )

    def _get_offset(self, line_number: int, byte_column: int) -> int:
        lines = re.split(r"(?<=\n)|(?<=\r)(?!\n)", self._source)
        column = len(lines[line_number - 1].encode()[:byte_column].decode())
        return sum(map(len, lines[: line_number - 1])) + column

    def _import_alias(self, name: str) -> PythonModule | None:
        for statement in _walk_statements(self.syntax.body):
            if not isinstance(statement, ast.Import | ast.ImportFrom):
                continue
            for alias in statement.names:
                if (alias.asname or alias.name) != name:
                    continue
                if isinstance(statement, ast.Import):
                    return self._import_module(alias.name, 0)
                return self._import_module(
                    f"{statement.module or ''}.{alias.name}".lstrip("."), statement.level
                )
        return self._import_module(name, 0)

    def _import_module(self, name: str, level: int) -> PythonModule | None:
        parent = join_path(posixpath.dirname(self._path), *[".."] * (level - 1))
        path = find_module(self._tree, name, [parent] if level else self._roots)
        return PythonModule(self._tree, path, self._roots) if path else None


def find_module(tree: SourceTree, name: str, roots: Sequence[str]) -> str | None:
    """Return the path of the module with the dotted `name` under one of `roots`."""
    stems = [join_path(root, *name.split(".")) for root in roots]
    paths = [path for stem in stems for path in (join_path(stem, "__init__.py"), f"{stem}.py")]
    existing = [path for path in paths if tree.read(path) is not None]
    return existing[0] if existing else None


def _format_tuple(length: int, version: Version) -> str | None:
    if version.suffix or any(version.numbers[length:]):
        return None
    return ", ".join(map(str, version.numbers[:length]))


def _walk_statements(statements: Sequence[ast.stmt]) -> Iterator[ast.stmt]:
    """Yield module-level statements. `except` blocks are skipped: they hold fallback values."""
    for statement in statements:
        yield statement
        if isinstance(statement, ast.If | ast.Try | ast.With):
            yield from _walk_statements(statement.body)


def _get_assigned_value(statement: ast.stmt, name: str) -> ast.expr | None:
    if not isinstance(statement, ast.Assign | ast.AnnAssign):
        return None
    targets = statement.targets if isinstance(statement, ast.Assign) else [statement.target]
    is_assigned = any(isinstance(target, ast.Name) and target.id == name for target in targets)
    return statement.value if is_assigned else None
