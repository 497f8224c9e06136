"""Finds the steps of a shell script, and prefixes each with a call of the step wrapper."""

import posixpath
import re
from collections.abc import Iterator
from typing import NamedTuple

import tree_sitter_bash
from tree_sitter import Language, Node, Parser

from app.workspace.steps.protocol import REPORTS_MOUNT, STEP_OPTION, WRAPPER_PATH, StepMode

MAX_SCRIPT_BYTES = 120_000  # Linux limits one argument to 128 KiB.
MAX_COMMAND_CHARACTERS = 200

PREFIX_KEYWORDS = re.compile("exec|time|command")
GUARDS = re.compile("test|command|which|type|hash|grep")
# These are steps only as statements of their own. Elsewhere they are conditions or filters.
CHECKS = re.compile("test|grep|false")
BUILTINS_AND_UTILITIES = re.compile(
    r"[.:]|alias|break|builtin|cd|command|continue|eval|exec|exit|getopts|hash|let"
    "|mapfile|popd|pushd|read|readarray|return|set|shift|shopt|source|time|trap|type|ulimit|umask"
    "|wait|awk|basename|cat|chmod|cp|cut|date|dirname|echo|head|kill|ln|ls|mkdir|mv|pkill"
    "|printf|pwd|rm|rmdir|sed|sleep|sort|tail|tee|touch|tr|true|uniq|wc|which"
)
SUBSTITUTIONS = ("command_substitution", "process_substitution")
BRANCHING = (
    "if_statement",
    "elif_clause",
    "while_statement",
    "for_statement",
    "c_style_for_statement",
    "case_item",
)
# Whether a name is a function from a sourced file can be resolved only at run time.
DISPATCH_FUNCTION = (
    '__janitor_step() { case "$(command -v -- "${3-}")" in '
    f'""|*/*) {WRAPPER_PATH} {STEP_OPTION} "$@";; '
    f'*) : > "{REPORTS_MOUNT}/$1.started"; shift 2; "$@";; esac; }}; '
)


class ScriptCommand(NamedTuple):
    text: str
    must_start: bool  # False in a branch, a loop or a function.


class InstrumentedScript(NamedTuple):
    text: str
    commands: list[ScriptCommand]


def instrument_script(source: bytes, step_id: str) -> InstrumentedScript | None:
    """Return `source` with its steps wrapped, or None if it cannot be parsed or is too long."""
    root = Parser(Language(tree_sitter_bash.language())).parse(source).root_node
    if root.has_error or b"\0" in source:
        return None
    nodes = list(_find_nodes(root, "command"))
    functions = {_get_name(node) for node in _find_nodes(root, "function_definition")}
    has_sourced_files = any(_get_name(node) in (".", "source") for node in nodes)
    can_dispatch = b"export -f" not in source  # A child shell would lack the dispatch function.

    parts = [DISPATCH_FUNCTION.encode()]
    commands: list[ScriptCommand] = []
    offset = 0
    for node in nodes:
        program = _get_program(node)
        if program is None or _get_text(program) in functions or not _is_step(node, program):
            continue
        is_first_word = program.type == "command_name"
        may_be_function = has_sourced_files or (bool(functions) and "$" in _get_text(program))
        needs_dispatch = is_first_word and may_be_function and can_dispatch
        wrapper = "__janitor_step" if needs_dispatch else f"{WRAPPER_PATH} {STEP_OPTION}"
        mode = _get_mode(node)
        parts.append(source[offset : program.start_byte])
        parts.append(f"{wrapper} {step_id}.{len(commands)} {mode} ".encode())
        offset = program.start_byte
        text = " ".join(_get_text(node).split())[:MAX_COMMAND_CHARACTERS]
        commands.append(
            ScriptCommand(text, must_start=mode != "optional" and not _is_conditional(node))
        )
    parts.append(source[offset:])

    # The script runs through `-c`, where only `$0` holds its path.
    instrumented = re.sub(rb"(\$\{?)BASH_SOURCE(?:\[0\])?(?![\w\[])", rb"\g<1>0", b"".join(parts))
    if len(instrumented) > MAX_SCRIPT_BYTES:
        return None
    return InstrumentedScript(instrumented.decode(errors="surrogateescape"), commands)


def _find_nodes(root: Node, node_type: str) -> Iterator[Node]:
    """Yield the nodes of `node_type` in source order, except those inside substitutions."""
    pending = [root]
    while pending:
        node = pending.pop()
        if node.type == node_type:
            yield node
        if node.type not in SUBSTITUTIONS:
            pending.extend(reversed(node.children))


def _get_text(node: Node | None) -> str:
    return node.text.decode(errors="replace") if node and node.text else ""


def _get_name(node: Node) -> str:
    return _get_text(node.child_by_field_name("name"))


def _get_program(command: Node) -> Node | None:
    arguments = command.children_by_field_name("argument")
    if (
        PREFIX_KEYWORDS.fullmatch(_get_name(command))
        and arguments
        and not _get_text(arguments[0]).startswith("-")
    ):
        return arguments[0]
    return command.child_by_field_name("name")


def _is_step(command: Node, program: Node) -> bool:
    name = _get_text(program)
    if name.startswith(("/bin/", "/usr/bin/")):
        name = posixpath.basename(name)
    if CHECKS.fullmatch(name):
        is_operand = any(
            parent.type in ("list", "pipeline") for _, parent in _iterate_ancestry(command)
        )
        return not is_operand and _get_mode(command) == "required"
    return bool(name) and not BUILTINS_AND_UTILITIES.fullmatch(name)


def _iterate_ancestry(node: Node) -> Iterator[tuple[Node, Node]]:
    """Yield (child, parent) pairs from `node` up to the root."""
    while node.parent:
        yield node, node.parent
        node = node.parent


def _get_mode(command: Node) -> StepMode:
    ancestry = list(_iterate_ancestry(command))
    if any(_is_exit_code_inspected(child, parent) for child, parent in ancestry):
        return "optional"
    is_piped = any(parent.type == "pipeline" and child.next_sibling for child, parent in ancestry)
    return "piped" if is_piped else "required"


def _is_exit_code_inspected(child: Node, parent: Node) -> bool:
    if parent.type in ("negated_command", "function_definition") or _is_condition(child, parent):
        return True
    operator = child.next_sibling.type if child.next_sibling else ""
    if operator in ("||", "&"):
        return True
    next_statement = child.next_named_sibling
    while next_statement and next_statement.type == "comment":
        next_statement = next_statement.next_named_sibling
    if next_statement is None:
        return False
    if operator == "&&":  # As in `probe && found=1` or `must_fail && exit 1`.
        is_exit = any(
            _get_name(node) in ("exit", "return") for node in _find_nodes(next_statement, "command")
        )
        return is_exit or next_statement.type in ("variable_assignment", "declaration_command")
    return bool(re.search(r"\$\?|PIPESTATUS", _get_text(next_statement).partition("\n")[0]))


def _is_condition(child: Node, parent: Node) -> bool:
    if parent.type not in ("if_statement", "elif_clause", "while_statement"):
        return False
    return any(
        node.type in ("then", "do_group") and node.start_byte >= child.end_byte
        for node in parent.children
    )


def _is_conditional(command: Node) -> bool:
    for child, parent in _iterate_ancestry(command):
        operator = child.prev_sibling.type if child.prev_sibling else ""
        if parent.type in BRANCHING or operator == "||":
            return True
        if operator == "&&" and _has_guard(parent.children[0]):
            return True
    return False


def _has_guard(node: Node) -> bool:
    if any(_find_nodes(node, "test_command")):
        return True
    return any(
        GUARDS.fullmatch(_get_name(command)) or _get_mode(command) == "optional"
        for command in _find_nodes(node, "command")
    )
