"""Finds the toolchains on PATH, so that a local run uses the same ones as its user."""

import asyncio
import shutil
from collections.abc import Mapping
from pathlib import Path

# Version managers put shims on PATH, so each program is queried for its installation prefix.
PREFIX_QUERY_ARGUMENTS = {
    "python3": ("-Ic", "import sys; print(sys.prefix); print(sys.base_prefix)"),
    "node": ("-p", "path.resolve(process.execPath, '../..')"),
    "go": ("env", "GOROOT"),
    "rustc": ("--print", "sysroot"),
    "ruby": ("-e", "puts RbConfig::CONFIG['prefix']"),
}
STANDALONE_PROGRAMS = ("uv", "uvx", "ruff", "just", "bun", "deno")
QUERY_TIMEOUT_SECONDS = 60


async def find_toolchains(environment: Mapping[str, str]) -> tuple[Path, ...]:
    """Return the installation prefixes and programs on PATH that are not the system's."""
    home = Path(environment.get("HOME", "/")).resolve()
    programs = _find_programs(environment)
    queried_names = [name for name in programs if name in PREFIX_QUERY_ARGUMENTS]
    prefix_lists = await asyncio.gather(
        *(
            _query_prefixes(programs[name], PREFIX_QUERY_ARGUMENTS[name], environment)
            for name in queried_names
        )
    )
    toolchains = []
    for name, prefixes in zip(queried_names, prefix_lists, strict=True):
        for prefix in prefixes:
            # If the prefix has the user's own files, only the program is mounted.
            has_user_files = (
                home.is_relative_to(prefix.resolve()) or prefix.resolve() == home / ".local"
            )
            toolchains.append(prefix / "bin" / name if has_user_files else prefix)
    toolchains += [program for name, program in programs.items() if name in STANDALONE_PROGRAMS]
    return tuple(
        path
        for path in dict.fromkeys(toolchains)
        if path.exists() and not _is_system_directory(path)
    )


def _find_programs(environment: Mapping[str, str]) -> dict[str, Path]:
    # A relative PATH entry would find programs in the checkout, which is untrusted.
    directories = environment.get("PATH", "").split(":")
    search_path = ":".join(directory for directory in directories if directory.startswith("/"))
    programs = {}
    for name in (*PREFIX_QUERY_ARGUMENTS, *STANDALONE_PROGRAMS):
        program = shutil.which(name, path=search_path)
        if program and not _is_system_directory(Path(program).parent.resolve()):
            programs[name] = Path(program)
    return programs


def _is_system_directory(path: Path) -> bool:
    return str(path) in ("/", "/bin", "/usr", "/usr/bin", "/usr/local", "/usr/local/bin")


async def _query_prefixes(
    program: Path, arguments: tuple[str, ...], environment: Mapping[str, str]
) -> list[Path]:
    process = await asyncio.create_subprocess_exec(
        program,
        *arguments,
        cwd="/",
        env=dict(environment),
        stdin=asyncio.subprocess.DEVNULL,
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.DEVNULL,
    )
    try:
        stdout, _ = await asyncio.wait_for(process.communicate(), QUERY_TIMEOUT_SECONDS)
    except TimeoutError:
        process.kill()
        return []
    lines = stdout.decode(errors="replace").splitlines()
    return [Path(line) for line in lines if line.startswith("/")]
