"""Finds the shell script that a command runs, whether inline or in a file of the tree."""

import re
from pathlib import Path
from typing import NamedTuple

TREE = Path("/repo")
MAX_FILE_BYTES = 100_000
DEFAULT_SHELL = "/bin/bash" if Path("/bin/bash").exists() else "/bin/sh"
SHEBANG = re.compile(rb"#! *((?:\S*/env +(?:-S +)?|\S*/)(?:ba|da)?sh)((?: +-\w+)*) *\n")


class ShellCall(NamedTuple):
    shell: list[str]  # The command up to `-c`.
    source: bytes
    parameters: list[str]  # `$0` and the positional parameters.


def find_shell_call(arguments: list[str], program_index: int) -> ShellCall | None:
    launchers = arguments[:program_index]
    program, *options = arguments[program_index:]
    if Path(program).name not in ("sh", "bash", "dash"):
        source = _read_script(program) if "/" in program else b""
        if shebang := SHEBANG.match(source):
            shell = (shebang[1] + shebang[2]).decode(errors="replace").split()
            return ShellCall([*launchers, *shell], source, [program, *options])
        return None

    shell = [*launchers, program]
    is_inline = False
    while options and re.fullmatch(r"[-+][a-zA-Z]+", options[0]):
        option = options.pop(0)
        is_inline |= "c" in option
        if option != "-c":
            shell.append(option.replace("c", ""))
        if option.endswith(("o", "O")) and options:
            shell.append(options.pop(0))
    if not options:
        return None
    if is_inline:
        return ShellCall(shell, options[0].encode(errors="surrogateescape"), options[1:])
    source = _read_script(options[0])
    return ShellCall(shell, source, options) if source else None


def _read_script(name: str) -> bytes:
    """Return b"" for a dependency's script, or for a test, which may expect commands to fail."""
    path = Path(name).absolute()
    if (
        not path.is_relative_to(TREE)
        or "node_modules" in path.parts
        or re.fullmatch(r"test_.*|.*_test\.sh", path.name)
    ):
        return b""
    try:
        return (
            path.read_bytes() if path.is_file() and path.stat().st_size <= MAX_FILE_BYTES else b""
        )
    except OSError:
        return b""
